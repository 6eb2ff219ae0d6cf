"""ListOffsets, OffsetForLeaderEpoch and DeleteRecords."""

import pytest

from harness.batches import Record, batch, now_ms
from harness.client import EARLIEST, LATEST, MAX_TIMESTAMP, succeeded, unique_name
from harness.segments import DAY, HOUR, ROLLING
from protocol.errors import ErrorCode
from protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from protocol.messages.offset_for_leader_epoch import (
    OffsetForLeaderEpochRequest,
    OffsetForLeaderPartition,
    OffsetForLeaderTopic,
)

T0 = now_ms() - DAY
NOT_FOUND = (-1, -1)


def lookup(client, topic, timestamp, **options):
    result = succeeded(client.try_list_offset(topic, timestamp, **options))
    return result.offset, result.timestamp


def write_dated(client, topic, *times, **options):
    client.produce(topic, *(Record(None, bytes(99), T0 + time) for time in times), **options)


def epoch_end(client, topic, epoch, *, version=4, **fields):
    partitions = [OffsetForLeaderPartition(leader_epoch=epoch, **fields)]
    topics = [OffsetForLeaderTopic(topic=topic, partitions=partitions)]
    request = OffsetForLeaderEpochRequest(replica_id=-1, topics=topics)
    return client.call(request, version).topics[0].partitions[0]


@pytest.mark.parametrize("version", range(1, 8))
def test_offsets_are_listed_by_position_and_by_time(client, topic, version):
    write_dated(client, topic, 10, 20, 30)
    expected = {EARLIEST: (0, -1), LATEST: (3, -1), T0 + 15: (1, T0 + 20)}
    for timestamp, answer in expected.items():
        result = succeeded(client.try_list_offset(topic, timestamp, version=version))
        assert (result.offset, result.timestamp) == answer
        assert result.leader_epoch == (0 if version >= 4 else -1)


def test_an_empty_log_starts_and_ends_at_0_and_has_no_times(client, topic):
    answers = [lookup(client, topic, t) for t in (EARLIEST, LATEST, 0, MAX_TIMESTAMP)]
    assert answers == [(0, -1), (0, -1), NOT_FOUND, NOT_FOUND]


def test_read_committed_ends_at_the_high_watermark_without_transactions(client, topic):
    client.produce(topic, b"a", b"b")
    assert client.end_offset(topic, isolation_level=1) == 2


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_time_finds_the_first_record_at_or_after_it(client, create_topic, codec):
    topic = create_topic(1, ROLLING | {"index.interval.bytes": 1})
    batches = [(10, 50, 20), (30,), (60, 40), (HOUR, 5), (HOUR + 9, HOUR + 7), (3 * HOUR,)]
    for times in batches:
        write_dated(client, topic, *times, codec=codec)
    dated = list(enumerate(T0 + time for times in batches for time in times))
    for wanted in {0} | {time + shift for _, time in dated for shift in (-1, 0, 1)}:
        expected = next((entry for entry in dated if entry[1] >= wanted), NOT_FOUND)
        assert lookup(client, topic, wanted) == expected


@pytest.mark.cordwood_only("Kafka searches one segment, and finds nothing")
def test_a_time_goes_on_past_a_segment_whose_match_was_deleted(client, create_topic):
    topic = create_topic(1, ROLLING)
    for times in [(10, 90, 20), (HOUR, HOUR + 1)]:
        write_dated(client, topic, *times)
    succeeded(client.try_delete_records(topic, 2))
    assert lookup(client, topic, T0 + 50) == (3, T0 + HOUR)


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_the_greatest_timestamp_is_found_inside_a_batch(client, topic, codec):
    for times in [(1, 2), (3, 90, 90, 4), (90, 5)]:
        write_dated(client, topic, *times, codec=codec)
    assert lookup(client, topic, MAX_TIMESTAMP) == (3, T0 + 90)


def test_log_append_time_is_what_a_lookup_sees(client, create_topic):
    topic = create_topic(1, {"message.timestamp.type": "LogAppendTime"})
    appended_at = client.try_produce(topic, batch(b"a", b"b", timestamp=5)).log_append_time_ms
    assert lookup(client, topic, 6) == lookup(client, topic, MAX_TIMESTAMP) == (0, appended_at)


@pytest.mark.parametrize(("timestamp", "version"), [(MAX_TIMESTAMP, 6), (-4, 7), (-99, 7)])
def test_a_special_time_that_the_version_lacks_is_refused(client, topic, timestamp, version):
    result = client.try_list_offset(topic, timestamp, version=version)
    assert result.error_code == ErrorCode.UNSUPPORTED_VERSION


def test_a_partition_named_twice_is_refused(client, topic):
    partitions = [ListOffsetsPartition(timestamp=LATEST), ListOffsetsPartition(timestamp=EARLIEST)]
    topics = [ListOffsetsTopic(name=topic, partitions=partitions)]
    reply = client.call(ListOffsetsRequest(replica_id=-1, topics=topics), 7)
    assert {p.error_code for p in reply.topics[0].partitions} == {ErrorCode.INVALID_REQUEST}


def test_an_unknown_partition_has_no_offsets(client, topic):
    for name, partition in [(topic, 1), (unique_name(), 0)]:
        results = [
            client.try_list_offset(name, LATEST, partition),
            client.try_delete_records(name, 0, partition),
            epoch_end(client, name, 0, partition=partition),
        ]
        assert [r.error_code for r in results] == [ErrorCode.UNKNOWN_TOPIC_OR_PARTITION] * 3


def test_a_client_that_knows_a_later_epoch_is_refused(client, topic):
    listed = client.try_list_offset(topic, LATEST, current_leader_epoch=1)
    ended = epoch_end(client, topic, 0, current_leader_epoch=1)
    assert listed.error_code == ended.error_code == ErrorCode.UNKNOWN_LEADER_EPOCH


@pytest.mark.parametrize("version", range(2, 5))
def test_the_current_epoch_ends_where_the_log_does(client, topic, version):
    for end in (0, 1):
        result = succeeded(epoch_end(client, topic, 0, version=version, current_leader_epoch=0))
        assert (result.leader_epoch, result.end_offset) == (0, end)
        client.produce(topic, b"x")


@pytest.mark.parametrize("epoch", [-1, 5])
def test_an_epoch_that_never_was_has_no_end(client, topic, epoch):
    client.produce(topic, b"x")
    result = succeeded(epoch_end(client, topic, epoch))
    assert (result.leader_epoch, result.end_offset) == NOT_FOUND


@pytest.mark.parametrize("version", range(3))
def test_deleting_records_moves_the_start_even_into_a_batch(client, topic, version):
    write_dated(client, topic, 10, 20, 30, 40)
    assert succeeded(client.try_delete_records(topic, 2, version=version)).low_watermark == 2

    assert client.start_offset(topic) == 2
    assert client.try_fetch(topic, 1).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert succeeded(client.try_fetch(topic, 2)).log_start_offset == 2
    assert lookup(client, topic, 0) == (2, T0 + 30)
    assert client.try_produce(topic, batch(b"x")).log_start_offset == 2


def test_deleting_up_to_minus_one_empties_the_log(client, topic):
    client.produce(topic, b"a", b"b")
    assert succeeded(client.try_delete_records(topic, -1)).low_watermark == 2
    assert client.produce(topic, b"c") == 2
    assert client.values(topic) == [b"c"]


def test_the_start_never_moves_back(client, topic):
    client.produce(topic, b"a", b"b", b"c")
    client.try_delete_records(topic, 2)
    assert succeeded(client.try_delete_records(topic, 1)).low_watermark == 2


@pytest.mark.parametrize("offset", [2, -2])
def test_deleting_outside_the_log_is_refused(client, topic, offset):
    client.produce(topic, b"a")
    result = client.try_delete_records(topic, offset)
    assert (result.error_code, result.low_watermark) == (ErrorCode.OFFSET_OUT_OF_RANGE, -1)
    assert client.values(topic) == [b"a"]


@pytest.mark.parametrize(
    ("policy", "error"),
    [("compact", ErrorCode.POLICY_VIOLATION), ("compact,delete", ErrorCode.NONE)],
)
def test_deleting_records_needs_the_delete_policy(client, create_topic, policy, error):
    topic = create_topic(1, {"cleanup.policy": policy})
    client.produce(topic, Record(b"k", b"v"))
    assert client.try_delete_records(topic, 1).error_code == error
