"""What readers see of open, committed and aborted transactions."""

import struct

import pytest

from harness.batches import now_ms, read_batches, records_of
from harness.client import fetch_request, unique_name
from harness.segments import HOUR, ROLLING, segment_bases, segment_file
from harness.transactions import READ_COMMITTED, Transactor, committed_offset, read_committed
from protocol.errors import ErrorCode


def visible(client, topic, partition=0):
    return [record.value for record in read_committed(client, topic, partition)]


def aborted_from(client, topic, offset):
    result = client.try_fetch(topic, offset, isolation_level=READ_COMMITTED)
    return [(entry.producer_id, entry.first_offset) for entry in result.aborted_transactions]


def test_a_commit_shows_the_records_of_every_partition(client, create_topic, producer):
    first, second = create_topic(2), create_topic()
    places = [(first, 0), (first, 1), (second, 0)]
    for topic, partition in places:
        producer.send(topic, b"a", b"b", partition=partition)
    assert [visible(client, *place) for place in places] == [[]] * 3
    producer.commit()
    assert [visible(client, *place) for place in places] == [[b"a", b"b"]] * 3


def test_aborted_records_are_hidden_from_read_committed_alone(client, topic, producer):
    producer.send(topic, b"kept").commit().send(topic, b"lost").abort()
    producer.send(topic, b"kept too").commit()
    assert visible(client, topic) == [b"kept", b"kept too"]
    assert client.values(topic) == [b"kept", b"lost", b"kept too"]
    assert not client.try_fetch(topic).aborted_transactions


@pytest.mark.parametrize(("ending", "kind"), [("abort", 0), ("commit", 1)])
def test_a_marker_is_a_control_batch_of_its_producer(client, topic, producer, ending, kind):
    getattr(producer.send(topic, b"x"), ending)()
    _, marker = client.fetch_batches(topic)
    header, (record,) = marker.header, marker.records
    assert header.is_control_batch and header.is_transactional
    assert (header.producer_id, header.producer_epoch) == (producer.id, producer.epoch)
    assert (record.offset, record.key, record.value) == (1, struct.pack(">hh", 0, kind), bytes(6))


def test_the_oldest_open_transaction_holds_the_last_stable_offset(client, topic, producer):
    def stable():
        result = client.try_fetch(topic, isolation_level=READ_COMMITTED)
        offsets = [record.offset for record in records_of(read_batches(result.records))]
        assert max(offsets) < result.last_stable_offset
        assert client.end_offset(topic, isolation_level=READ_COMMITTED) == result.last_stable_offset
        return result.last_stable_offset, result.high_watermark

    later = Transactor(client).init()
    client.produce(topic, b"plain")
    producer.send(topic, b"older")
    later.send(topic, b"newer")
    client.produce(topic, b"plain")
    assert stable() == (1, 4)
    later.commit().send(topic, b"newest")
    assert stable() == (1, 6)
    producer.abort()
    assert stable() == (5, 7)
    later.commit()
    assert stable() == (8, 8)


def test_a_search_by_time_finds_nothing_unstable(client, topic, producer):
    timestamp = now_ms()
    producer.send(topic, b"x", timestamp=timestamp)
    assert client.try_list_offset(topic, timestamp).offset == 0
    assert client.try_list_offset(topic, timestamp, isolation_level=READ_COMMITTED).offset == -1


def test_a_waiting_fetch_is_answered_by_the_commit(connect, topic, producer):
    producer.send(topic, b"x")
    reader = connect()
    options = {"isolation_level": READ_COMMITTED, "min_bytes": 1, "max_wait_ms": 600_000}
    reader.send(fetch_request(topic, {0: 0}, **options), 12)
    producer.commit()
    records = records_of(read_batches(reader.receive().responses[0].partitions[0].records))
    assert [record.value for record in records] == [b"x"]


def test_a_fetch_lists_the_aborts_that_reach_into_it(client, topic, producer):
    other = Transactor(client).init()
    producer.send(topic, b"0")
    other.send(topic, b"1").abort()
    producer.send(topic, b"3").abort()
    client.produce(topic, b"5")
    assert sorted(aborted_from(client, topic, 0)) == [(producer.id, 0), (other.id, 1)]
    assert aborted_from(client, topic, 3) == [(producer.id, 0)]
    assert aborted_from(client, topic, 5) == []


def test_an_abort_is_indexed_in_the_segment_of_its_marker(broker, client, create_topic, producer):
    topic, other = create_topic(config=ROLLING), Transactor(client).init()
    producer.send(topic, b"lost", timestamp=now_ms() - HOUR)
    other.send(topic, b"kept")
    producer.abort()
    other.commit()
    directory = broker.partition_dir(topic)
    assert segment_bases(directory) == [0, 1]
    # Version, producer id, first offset, the marker's offset, and the last stable offset then.
    entry = struct.pack(">hqqqq", 0, producer.id, 0, 2, 1)
    assert segment_file(directory, 1, ".txnindex").read_bytes() == entry
    assert not segment_file(directory, 0, ".txnindex").exists()
    assert visible(client, topic) == [b"kept"]


def test_offsets_count_only_once_their_transaction_commits(client, topic, producer):
    group = unique_name("group")
    producer.send_offset(group, topic, 5)
    assert committed_offset(client, group, topic) == -1
    assert committed_offset(client, group, topic, stable=True) is ErrorCode.UNSTABLE_OFFSET_COMMIT
    producer.commit()
    assert committed_offset(client, group, topic, stable=True) == 5
    producer.send_offset(group, topic, 9).abort()
    assert committed_offset(client, group, topic, stable=True) == 5


@pytest.mark.cordwood_only("EndTxn is answered after the markers are written, not before")
def test_a_commit_is_visible_when_it_is_acknowledged(client, topic, producer):
    assert producer.send(topic, b"x").try_end(True) == ErrorCode.NONE
    assert visible(client, topic) == [b"x"]
