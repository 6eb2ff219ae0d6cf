"""A reader that waits for a write gets just what a reader that comes after it gets.

A broker may answer a fetch before there are records, or as soon as one partition has some. So the
readers here ask again, as clients do.
"""

import pytest

from harness.batches import batch, read_batches, records_of
from harness.client import FOR_EVER, fetch_request, produce_request, succeeded
from harness.transactions import READ_COMMITTED, Transactor
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.produce import PartitionProduceData

VALUE = bytes(1000)


@pytest.fixture
def wait_at(client, connect):
    """Starts a fetch. Returns a function that gives the results of the first reply with records."""

    def start(topic, offsets, **fields):
        reader = connect()
        request = fetch_request(topic, offsets, min_bytes=1, max_wait_ms=FOR_EVER, **fields)
        reader.metadata([topic])
        reader.send(request, 12)
        client.end_offset(topic)  # makes it likely that the fetch is waiting; no test relies on it

        def results():
            found = [succeeded(each) for each in reader.receive().responses[0].partitions]
            if any(each.records for each in found):
                return found
            reader.send(request, 12)
            return None

        return lambda: wait_until(results, "records")

    return start


def values_in(result):
    return [record.value for record in records_of(read_batches(result.records))]


@pytest.mark.parametrize("size", [100, 100_000], ids=["small", "large"])
@pytest.mark.parametrize(
    "config",
    [
        {},
        {"message.timestamp.type": "LogAppendTime"},
        {"compression.type": "gzip"},
        {"flush.messages": 1},
        {"segment.index.bytes": 12, "index.interval.bytes": 0},
    ],
    ids=["plain", "restamped", "recompressed", "synced", "rolling"],
)
def test_woken_readers_get_the_batch_as_it_is_stored(client, create_topic, wait_at, config, size):
    topic = create_topic(1, config)
    for offset in (0, 2, 4):
        readers = [wait_at(topic, {0: offset}) for _ in range(2)]
        client.produce(topic, bytes(size), b"%d" % offset)
        late = client.try_fetch(topic, offset)
        assert values_in(late) == [bytes(size), b"%d" % offset]
        assert [results() for results in readers] == [[late], [late]]


@pytest.mark.parametrize("isolation_level", [0, READ_COMMITTED])
def test_a_woken_reader_is_told_of_its_quiet_partitions_as_they_are_now(
    client, create_topic, wait_at, isolation_level
):
    topic, offsets = create_topic(3), {0: 2, 1: 0, 2: 0}
    client.produce(topic, b"a", b"b")
    results = wait_at(topic, offsets, isolation_level=isolation_level)
    succeeded(client.try_delete_records(topic, 1))
    client.produce(topic, b"news", partition=1)
    woken = results()
    assert [(each.log_start_offset, values_in(each)) for each in woken] == [
        (1, []),
        (0, [b"news"]),
        (0, []),
    ]
    assert woken == wait_at(topic, offsets, isolation_level=isolation_level)()


def test_a_write_to_two_partitions_reaches_a_waiting_reader(client, create_topic, wait_at):
    topic = create_topic(2)
    results = wait_at(topic, {0: 0, 1: 0})
    request = produce_request(topic, batch(b"zero"), partition=0)
    request.topic_data[0].partition_data.append(PartitionProduceData(1, batch(b"one")))
    client.call(request, 9)
    first = list(map(values_in, results()))
    rest = [values_in(client.try_fetch(topic, len(first[index]), index)) for index in (0, 1)]
    assert [first[index] + rest[index] for index in (0, 1)] == [[b"zero"], [b"one"]]


def test_a_woken_reader_learns_that_its_batch_is_not_stable(client, topic, wait_at):
    producer = Transactor(client).init()
    results = wait_at(topic, {0: 0})
    producer.send(topic, b"open")
    (result,) = results()
    assert (result.high_watermark, result.last_stable_offset) == (1, 0)


def test_a_reader_woken_by_an_abort_marker_is_told_of_the_transaction(client, topic, wait_at):
    producer = Transactor(client).init().send(topic, b"lost")
    results = wait_at(topic, {0: 1}, isolation_level=READ_COMMITTED)
    producer.abort()
    (result,) = results()
    assert [each.producer_id for each in result.aborted_transactions] == [producer.id]


def test_a_woken_reader_goes_on_where_it_stopped(client, topic, wait_at):
    results = wait_at(topic, {0: 0})
    client.produce(topic, b"a", b"b")
    assert values_in(*results()) == [b"a", b"b"]
    client.produce(topic, b"c")
    client.produce(topic, b"d")
    assert values_in(client.try_fetch(topic, 2)) == [b"c", b"d"]


def test_a_reader_that_waits_for_two_batches_gets_both(client, connect, topic):
    reader, enough = connect(), 2 * len(batch(VALUE))
    reader.send(fetch_request(topic, {0: 0}, min_bytes=enough, max_wait_ms=FOR_EVER), 12)
    client.end_offset(topic)
    client.produce(topic, VALUE)
    client.produce(topic, VALUE)
    assert values_in(reader.receive().responses[0].partitions[0]) == [VALUE, VALUE]


@pytest.mark.parametrize("limit", ["max_bytes", "partition_max_bytes"])
def test_only_a_woken_readers_first_batch_may_exceed_a_limit(client, create_topic, wait_at, limit):
    topic = create_topic(2)
    results = wait_at(topic, {0: 0, 1: 0}, **{limit: 100})
    request = produce_request(topic, batch(VALUE), partition=1)
    request.topic_data[0].partition_data.append(PartitionProduceData(0, batch(VALUE)))
    client.call(request, 9)
    assert sorted(map(values_in, results())) == [[], [VALUE]]


def test_a_duplicate_or_a_refused_batch_is_no_news(client, topic, wait_at):
    producer = {"producer_id": client.new_producer_id(), "producer_epoch": 0}
    first = batch(b"first", base_sequence=0, **producer)
    succeeded(client.try_produce(topic, first))
    results = wait_at(topic, {0: 1})
    assert succeeded(client.try_produce(topic, first)).base_offset == 0
    refused = client.try_produce(topic, batch(b"gap", base_sequence=5, **producer))
    assert refused.error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    client.produce(topic, b"second", base_sequence=1, **producer)
    assert values_in(*results()) == [b"second"]


def test_a_woken_reader_is_told_of_an_abort_before_it_sees_the_records(client, topic, wait_at):
    producer = Transactor(client).init()
    results = wait_at(topic, {0: 0}, isolation_level=READ_COMMITTED)
    producer.send(topic, b"lost").abort()
    (result,) = results()
    assert (values_in(result), result.last_stable_offset) == ([b"lost"], 2)
    assert [each.producer_id for each in result.aborted_transactions] == [producer.id]


def test_an_open_transaction_hides_a_later_write_from_a_waiting_reader(client, topic, wait_at):
    producer = Transactor(client).init().send(topic, b"open")
    results = wait_at(topic, {0: 0}, isolation_level=READ_COMMITTED)
    client.produce(topic, b"plain")
    producer.commit()
    (result,) = results()
    assert (values_in(result), result.last_stable_offset) == ([b"open", b"plain"], 3)
