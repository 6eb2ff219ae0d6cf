"""Writes that arrive together fare just as they would one at a time."""

import pytest
from msgspec.structs import replace

from harness.batches import batch, now_ms
from harness.client import PRODUCE_VERSION, produce_request
from harness.segments import HOUR, ROLLING, segment_bases
from harness.wire import frame
from protocol.errors import ErrorCode


def prepared(client, request, answered=True):
    return frame(client.prepare(request, PRODUCE_VERSION, answered=answered))


def pipeline(client, requests):
    """Each request's answer for its first partition."""
    client.send_bytes(b"".join(prepared(client, request) for request in requests))
    return [client.receive().responses[0].partition_responses[0] for _ in requests]


def outcomes(answers):
    return [ErrorCode(each.error_code) if each.error_code else each.base_offset for each in answers]


def corrupt(data):
    return data[:-1] + bytes([data[-1] ^ 1])


@pytest.mark.parametrize("config", [{}, {"flush.messages": 1}], ids=["plain", "flushed"])
def test_each_partition_keeps_its_own_order(client, create_topic, config):
    topic, places = create_topic(3, config), [0, 0, 1, 0, 2, 1, 1, 0]
    requests = [
        produce_request(topic, batch(b"%d" % n, b"more"), place) for n, place in enumerate(places)
    ]
    assert outcomes(pipeline(client, requests)) == [0, 2, 0, 4, 0, 2, 4, 6]
    assert [client.values(topic, place)[::2] for place in range(3)] == [
        [b"0", b"1", b"3", b"7"],
        [b"2", b"5", b"6"],
        [b"4"],
    ]


@pytest.mark.parametrize("config", [{}, {"flush.messages": 1}], ids=["plain", "flushed"])
def test_neighbours_may_differ_in_their_topic_acks_or_timeout(client, create_topic, config):
    one, other = create_topic(1, config), create_topic(1, config)
    terms = [(one, -1, 9000), (other, -1, 9000), (other, 1, 9000), (other, 1, 8000)]
    requests = [
        replace(produce_request(topic, batch(b"x"), acks=acks), timeout_ms=timeout_ms)
        for topic, acks, timeout_ms in terms
        for _ in range(3)
    ]
    assert outcomes(pipeline(client, requests)) == [*range(3), *range(9)]


def test_replies_keep_their_order_if_only_one_topic_must_be_synced(client, create_topic):
    topics = [create_topic(1), create_topic(1, {"flush.messages": 1})] * 5
    answers = pipeline(client, [produce_request(topic, batch(b"x")) for topic in topics])
    assert outcomes(answers) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def test_large_batches_come_back_whole_across_reads_and_a_roll(client, create_topic):
    topic = create_topic(1, {"segment.bytes": 3 << 20})
    values = [bytes([n]) * (90_000 + 20_000 * n) for n in range(20)]
    answers = pipeline(client, [produce_request(topic, batch(value)) for value in values])
    assert outcomes(answers) == list(range(20))
    assert client.values(topic) == values


def test_a_refused_write_costs_its_neighbours_nothing(client, topic):
    good = produce_request(topic, batch(b"good"))
    refused = {
        ErrorCode.CORRUPT_MESSAGE: produce_request(topic, corrupt(batch(b"bad"))),
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: produce_request(topic, batch(b"bad"), 7),
        ErrorCode.INVALID_REQUIRED_ACKS: produce_request(topic, batch(b"bad"), acks=2),
    }
    for number, (code, bad) in enumerate(refused.items()):
        first = 5 * number
        answers = outcomes(pipeline(client, [good, good, good, bad, good, good]))
        assert answers == [first, first + 1, first + 2, code, first + 3, first + 4]
    assert client.values(topic) == [b"good"] * 15


def test_sequences_are_checked_across_the_writes(client, topic):
    producer = {"producer_id": client.new_producer_id(), "producer_epoch": 0}

    def send(*sequences):
        batches = [batch(b"%d" % each, base_sequence=each, **producer) for each in sequences]
        return outcomes(pipeline(client, [produce_request(topic, each) for each in batches]))

    gap = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert send(0, 1, 2, 3) == [0, 1, 2, 3]
    assert send(2, 3, 4) == [2, 3, 4]
    assert send(5, 5, 6) == [5, 5, 6]
    assert send(7, 9, 10) == [7, gap, gap]
    assert send(9, 10) == [gap, gap]
    assert client.values(topic) == [b"%d" % each for each in range(8)]


def test_a_segment_rolls_between_two_writes(broker, client, create_topic):
    topic, start = create_topic(1, ROLLING), now_ms() - 10 * HOUR
    times = [start, start, start, start + HOUR, start + HOUR]
    requests = [produce_request(topic, batch(b"x", timestamp=each)) for each in times]
    assert outcomes(pipeline(client, requests)) == [0, 1, 2, 3, 4]
    assert segment_bases(broker.partition_dir(topic)) == [0, 3]


def test_every_write_gets_the_brokers_time(client, create_topic):
    topic = create_topic(1, {"message.timestamp.type": "LogAppendTime"})
    answers = pipeline(client, [produce_request(topic, batch(b"x", timestamp=1))] * 6)
    assert outcomes(answers) == list(range(6))
    stored = [record.timestamp for record in client.fetch_all(topic)]
    assert stored == [each.log_append_time_ms for each in answers]
    assert min(stored) > 1


def test_writes_that_want_no_reply_get_none(client, topic):
    silent = prepared(client, produce_request(topic, batch(b"silent"), acks=0), answered=False)
    client.send_bytes(silent * 5 + prepared(client, produce_request(topic, batch(b"last"))))
    assert client.receive().responses[0].partition_responses[0].base_offset == 5


@pytest.mark.parametrize("partition_after", [0, 1])
def test_nothing_is_stored_after_a_failed_write_that_wants_no_reply(
    client, connect, create_topic, partition_after
):
    topic, producer = (
        create_topic(2),
        {"producer_id": client.new_producer_id(), "producer_epoch": 0},
    )
    first, gap = (batch(b"kept", base_sequence=each, **producer) for each in (0, 5))
    writes = [(batch(b"kept"), 0), (first, 0), (gap, 0), (batch(b"late"), partition_after)]
    requests = [produce_request(topic, *write, acks=0) for write in writes]
    client.send_bytes(b"".join(prepared(client, each, answered=False) for each in requests))
    assert client.closed_by_broker()
    reader = connect()
    for index, kept in enumerate([[b"kept"] * 2, []]):
        reader.produce(topic, b"end", partition=index)  # once it is committed, all before it are
        assert reader.values(topic, index) == [*kept, b"end"]


def test_writes_before_a_malformed_one_are_answered(client, connect, topic):
    request = produce_request(topic, batch(b"kept"))
    good = b"".join(prepared(client, request) for _ in range(4))
    cut = frame(client.prepare(request, PRODUCE_VERSION, answered=False)[:-20])
    client.send_bytes(good + cut + prepared(client, request, answered=False))
    answers = [client.receive().responses[0].partition_responses[0] for _ in range(4)]
    assert outcomes(answers) == [0, 1, 2, 3]
    assert client.closed_by_broker()
    assert connect().values(topic)[:4] == [b"kept"] * 4
