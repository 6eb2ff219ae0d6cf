"""Fetch: which bytes come back, and when."""

import os
import signal

import pytest

from harness.batches import batch, read_batches, records_of
from harness.client import (
    FOR_EVER,
    fetch_request,
    produce_request,
    succeeded,
    unique_name,
)
from harness.segments import ROLLING, write_segments
from protocol.errors import ErrorCode

READ_UNCOMMITTED, READ_COMMITTED = 0, 1
VALUE = bytes(1000)
BATCH_SIZE = len(batch(VALUE))


def offsets_in(result):
    return [record.offset for record in records_of(read_batches(succeeded(result).records))]


def offsets_by_partition(reply):
    return {p.partition_index: offsets_in(p) for p in reply.responses[0].partitions}


@pytest.fixture
def filled(client, create_topic):
    """Three partitions with three batches of BATCH_SIZE each."""
    topic = create_topic(3)
    for partition in (0, 1, 2) * 3:
        client.produce(topic, VALUE, partition=partition)
    return topic


@pytest.mark.parametrize("version", range(4, 13))
def test_a_fetch_returns_records_and_the_logs_bounds(client, topic, version):
    client.produce(topic, b"a", b"b")
    client.produce(topic, b"c")
    reply = succeeded(client.call(fetch_request(topic, {0: 0}), version))
    assert (reply.throttle_time_ms, reply.session_id) == (0, 0)
    (result,) = reply.responses[0].partitions
    assert offsets_in(result) == [0, 1, 2]
    assert (result.high_watermark, result.last_stable_offset) == (3, 3)
    assert result.log_start_offset == (0 if version >= 5 else -1)
    assert result.preferred_read_replica == -1
    assert not result.aborted_transactions


def test_read_committed_sees_everything_when_there_are_no_transactions(client, topic):
    client.produce(topic, b"a", b"b")
    result = client.try_fetch(topic, isolation_level=READ_COMMITTED)
    assert (offsets_in(result), result.last_stable_offset) == ([0, 1], 2)
    assert result.aborted_transactions == []


def test_a_fetch_from_inside_a_batch_gets_the_whole_batch(client, topic):
    client.produce(topic, b"a")
    client.produce(topic, b"b", b"c", b"d")
    assert offsets_in(client.try_fetch(topic, 3)) == [1, 2, 3]


def test_every_offset_is_found_across_index_entries_and_segments(client, create_topic):
    topic = create_topic(1, {"index.interval.bytes": 200, "segment.index.bytes": 48})
    for _ in range(40):
        client.produce(topic, b"a", b"b")
    found = [offsets_in(client.try_fetch(topic, offset))[0] for offset in range(80)]
    assert found == [offset - offset % 2 for offset in range(80)]


def test_a_reader_crosses_segments(client, create_topic):
    topic = create_topic(1, ROLLING)
    write_segments(client, topic, [[b"a", b"b"], [b"c"], [b"d"]])
    assert client.values(topic) == [b"a", b"b", b"c", b"d"]


def test_the_end_of_the_log_is_empty_but_not_null(client, topic):
    client.produce(topic, b"a")
    result = succeeded(client.try_fetch(topic, 1))
    assert (result.records, result.high_watermark) == (b"", 1)


@pytest.mark.parametrize("version", [4, 12])
@pytest.mark.parametrize("offset", [-1, 2, 2**63 - 1])
def test_an_offset_outside_the_log_is_refused_at_once(client, topic, offset, version):
    client.produce(topic, b"a")
    result = client.try_fetch(topic, offset, version=version, min_bytes=1, max_wait_ms=FOR_EVER)
    assert (result.error_code, result.records) == (ErrorCode.OFFSET_OUT_OF_RANGE, b"")


def test_an_unknown_topic_is_refused_at_once(client):
    result = client.try_fetch(unique_name(), min_bytes=1, max_wait_ms=FOR_EVER)
    assert (result.error_code, result.records) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, b"")
    assert result.high_watermark == -1


def test_exactly_the_requested_partitions_are_answered(client, create_topic):
    topic = create_topic(4)
    client.produce(topic, b"a", partition=2)
    reply = client.call(fetch_request(topic, {2: 0, 0: 0, 9: 0}), 12)
    results = [partition for each in reply.responses for partition in each.partitions]
    assert sorted((r.partition_index, r.error_code, len(r.records) > 0) for r in results) == [
        (0, ErrorCode.NONE, False),
        (2, ErrorCode.NONE, True),
        (9, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, False),
    ]


def test_a_fetch_of_nothing_is_answered_at_once(client):
    request = fetch_request("unused", {}, min_bytes=1, max_wait_ms=FOR_EVER)
    request.topics = []
    assert succeeded(client.call(request, 12)).responses == []


def test_an_epoch_from_the_future_is_refused(client, topic):
    succeeded(client.try_fetch(topic, current_leader_epoch=0))
    result = client.try_fetch(topic, current_leader_epoch=1)
    assert result.error_code == ErrorCode.UNKNOWN_LEADER_EPOCH


def test_an_unknown_session_is_refused(client, topic):
    reply = client.call(fetch_request(topic, {0: 0}, session_id=12345, session_epoch=1), 12)
    assert (reply.error_code, reply.responses) == (ErrorCode.FETCH_SESSION_ID_NOT_FOUND, [])


def test_a_request_for_a_new_session_is_answered_in_full(client, filled):
    reply = succeeded(client.call(fetch_request(filled, {0: 0, 1: 3}, session_epoch=0), 12))
    assert offsets_by_partition(reply) == {0: [0, 1, 2], 1: []}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"partition_max_bytes": 2 * BATCH_SIZE}, {0: [0, 1], 1: [0, 1], 2: [0, 1]}),
        ({"partition_max_bytes": 2 * BATCH_SIZE - 1}, {0: [0], 1: [0], 2: [0]}),
        ({"max_bytes": 4 * BATCH_SIZE}, {0: [0, 1, 2], 1: [0], 2: []}),
    ],
    ids=str,
)
def test_byte_limits_bound_the_reply(client, filled, limits, expected):
    reply = client.call(fetch_request(filled, {0: 0, 1: 0, 2: 0}, **limits), 12)
    assert offsets_by_partition(reply) == expected
    sizes = [len(partition.records) for partition in reply.responses[0].partitions]
    assert max(sizes) <= limits.get("partition_max_bytes", max(sizes))
    assert sum(sizes) <= limits.get("max_bytes", sum(sizes))


@pytest.mark.parametrize("limit", ["max_bytes", "partition_max_bytes"])
@pytest.mark.parametrize("size", [0, 100])
def test_only_the_first_partition_with_data_may_exceed_a_limit(client, filled, limit, size):
    reply = client.call(fetch_request(filled, {0: 3, 2: 0, 1: 0}, **{limit: size}), 12)
    sizes = {p.partition_index: len(p.records) for p in reply.responses[0].partitions}
    assert sizes == {0: 0, 2: BATCH_SIZE, 1: 0}


def test_a_reply_of_many_megabytes_arrives_whole(client, create_topic):
    topic = create_topic(2)
    sent = {p: [bytes([p, n]) * 400_000 for n in range(5)] for p in (0, 1)}
    for partition, values in sent.items():
        for value in values:
            client.produce(topic, value, partition=partition)
    client.send(fetch_request(topic, {0: 0, 1: 0}, partition_max_bytes=10 << 20), 12)
    client.send(fetch_request(topic, {0: 4}), 12)
    for result in client.receive().responses[0].partitions:
        records = records_of(read_batches(result.records))
        assert [record.value for record in records] == sent[result.partition_index]
    assert offsets_by_partition(client.receive()) == {0: [4]}


def test_a_long_poll_ends_empty_when_its_time_is_up(client, topic):
    assert offsets_in(client.try_fetch(topic, min_bytes=1, max_wait_ms=30)) == []


def test_a_long_poll_ends_with_what_there_is_when_its_time_is_up(client, topic):
    client.produce(topic, b"little")
    assert offsets_in(client.try_fetch(topic, min_bytes=10_000, max_wait_ms=30)) == [0]


def test_min_bytes_0_never_waits(client, topic):
    assert offsets_in(client.try_fetch(topic, min_bytes=0, max_wait_ms=FOR_EVER)) == []


@pytest.mark.parametrize("isolation", [READ_UNCOMMITTED, READ_COMMITTED])
def test_a_write_to_any_partition_wakes_every_waiting_reader(
    client, connect, create_topic, isolation
):
    topic = create_topic(2)
    readers = [connect() for _ in range(3)]
    waiting = {"min_bytes": 1, "max_wait_ms": FOR_EVER, "isolation_level": isolation}
    for reader in readers:
        reader.send(fetch_request(topic, {0: 0, 1: 0}, **waiting), 12)
    assert client.end_offset(topic, 1) == 0
    client.produce(topic, b"news", partition=1)
    for reader in readers:
        assert offsets_by_partition(reader.receive()) == {0: [], 1: [0]}


def test_a_long_poll_waits_for_min_bytes_over_all_partitions(client, connect, create_topic):
    topic = create_topic(2)
    client.send(
        fetch_request(topic, {0: 0, 1: 0}, min_bytes=3 * BATCH_SIZE, max_wait_ms=FOR_EVER), 12
    )
    writer = connect()
    for partition in (0, 1, 0):
        writer.produce(topic, VALUE, partition=partition)
    assert offsets_by_partition(client.receive()) == {0: [0, 1], 1: [0]}


@pytest.mark.parametrize("padding", [0, 20_000], ids=["small", "large"])
def test_a_write_that_arrives_with_the_fetch_wakes_it(broker, client, connect, topic, padding):
    request = fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=FOR_EVER, rack_id="r" * padding)
    writer = connect()
    writer.metadata([topic])
    client.metadata([topic])
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        client.send(request, 12)
        writer.send(produce_request(topic, batch(VALUE)), 9)
    finally:
        os.kill(broker.pid, signal.SIGCONT)
    assert offsets_by_partition(client.receive()) == {0: [0]}


def test_a_reader_behind_the_active_segment_does_not_wait(client, create_topic):
    topic = create_topic(1, ROLLING)
    write_segments(client, topic, [[b"old"], [b"new"]])
    assert offsets_in(client.try_fetch(topic, min_bytes=10_000, max_wait_ms=FOR_EVER))[0] == 0


def test_a_log_that_has_left_the_page_cache_is_read_whole(broker, client, topic):
    values = [b"%06d" % number * 200 for number in range(3000)]
    for start in range(0, len(values), 100):
        client.produce(topic, *values[start : start + 100])
    for path in broker.partition_dir(topic).glob("*.log"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert client.values(topic) == values
