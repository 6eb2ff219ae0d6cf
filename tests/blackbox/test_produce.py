"""Produce: what is accepted, what is refused, and what is stored."""

import pytest

from harness.batches import Record, batch, now_ms, patched
from harness.client import produce_request, succeeded, unique_name
from harness.segments import DAY, HOUR
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.produce import PartitionProduceData

LOG_APPEND_TIME, CONTROL = 0x08, 0x20
GOOD = batch(b"one", b"two")


@pytest.mark.parametrize("version", range(3, 10))
@pytest.mark.parametrize("acks", [1, -1])
def test_batches_get_consecutive_offsets(client, topic, version, acks):
    first, second = (
        succeeded(client.try_produce(topic, GOOD, version=version, acks=acks)) for _ in range(2)
    )
    assert (first.base_offset, second.base_offset) == (0, 2)
    assert second.log_append_time_ms == -1
    assert second.log_start_offset == (0 if version >= 5 else -1)
    assert (second.record_errors, second.error_message) == ([], None)
    wait_until(lambda: acks == -1 or client.end_offset(topic) == 4)  # for any replicas
    assert client.offsets(topic) == [0, 1, 2, 3]


@pytest.mark.parametrize("version", range(3))
def test_the_versions_of_the_old_formats_are_advertised_but_refused(
    client, connect, topic, version
):
    client.send(produce_request(topic, GOOD), version)
    assert client.closed_by_broker()
    assert connect().end_offset(topic) == 0


def test_every_part_of_a_record_comes_back(client, topic):
    now = now_ms()
    records = [
        Record(b"key", b"value", now, (("a", b"1"), ("a", b""), ("ключ", None)), 0),
        Record(None, None, now - DAY, (), 1),
        Record(b"", b"", now + 5, (), 2),
        Record(bytes(range(256)), bytes(70_000), 0, (), 3),
    ]
    client.produce(topic, *records)
    assert client.fetch_all(topic) == records


def test_the_broker_stamps_offset_and_epoch_and_changes_nothing_else(client, topic):
    client.produce(topic, b"first")
    succeeded(client.try_produce(topic, GOOD[:12] + b"\xff\xff\xff\xff" + GOOD[16:]))
    stored = client.fetch_batches(topic)[1]
    assert (stored.header.base_offset, stored.header.leader_epoch) == (1, 0)
    assert stored.data[16:] == GOOD[16:]


def test_acks_0_gets_no_reply(client, topic):
    for value in (b"a", b"b"):
        client.send(produce_request(topic, batch(value), acks=0), 9, answered=False)
    assert client.produce(topic, b"c") == 2


def test_a_failed_write_with_acks_0_closes_the_connection(client):
    client.send(produce_request(unique_name(), GOOD, acks=0), 9, answered=False)
    assert client.closed_by_broker()


@pytest.mark.parametrize("acks", [2, -2])
def test_other_acks_are_refused(client, topic, acks):
    assert client.try_produce(topic, GOOD, acks=acks).error_code == ErrorCode.INVALID_REQUIRED_ACKS
    assert client.end_offset(topic) == 0


def test_min_insync_replicas_is_capped_by_the_replica_count(client, create_topic):
    assert client.produce(create_topic(1, {"min.insync.replicas": 2}), b"x") == 0


def test_a_write_does_not_create_its_topic(client):
    name = unique_name()
    result = client.try_produce(name, GOOD)
    assert (result.error_code, result.base_offset) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, -1)
    client.create_topic(name=name)


def test_each_partition_of_a_request_has_its_own_outcome(client, create_topic):
    topic, other = create_topic(2), create_topic()
    request = produce_request(topic, GOOD)
    request.topic_data[0].partition_data += [
        PartitionProduceData(index=1, records=GOOD[:-1] + b"!"),
        PartitionProduceData(index=2, records=GOOD),
        PartitionProduceData(index=-1, records=GOOD),
    ]
    request.topic_data += produce_request(other, GOOD).topic_data
    reply = client.call(request, 9)
    assert {
        (t.name, p.index): p.error_code for t in reply.responses for p in t.partition_responses
    } == {
        (topic, 0): ErrorCode.NONE,
        (topic, 1): ErrorCode.CORRUPT_MESSAGE,
        (topic, 2): ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        (topic, -1): ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        (other, 0): ErrorCode.NONE,
    }
    assert [client.end_offset(topic, 0), client.end_offset(topic, 1)] == [2, 0]


REFUSED = {
    "wrong CRC": (GOOD[:-2] + b"!\0", ErrorCode.CORRUPT_MESSAGE),
    "tiny length": (patched(GOOD, length=5), ErrorCode.CORRUPT_MESSAGE),
    "unknown magic": (patched(GOOD, magic=3), ErrorCode.CORRUPT_MESSAGE),
    "old magic": (patched(GOOD, magic=1), ErrorCode.INVALID_RECORD),
    "no bytes": (b"", ErrorCode.INVALID_RECORD),
    "a fragment": (GOOD[:-1], ErrorCode.INVALID_RECORD),
    "two batches": (GOOD + GOOD, ErrorCode.INVALID_RECORD),
    "an offset of its own": (patched(GOOD, base_offset=5), ErrorCode.INVALID_RECORD),
    "no records": (patched(GOOD[:61], length=49, count=0), ErrorCode.INVALID_RECORD),
    "an offset gap": (patched(GOOD, last_offset_delta=5), ErrorCode.INVALID_RECORD),
    "too few records": (patched(GOOD, count=3, last_offset_delta=2), ErrorCode.INVALID_RECORD),
    "too many records": (patched(GOOD, count=1, last_offset_delta=0), ErrorCode.INVALID_RECORD),
    "a control batch": (patched(GOOD, attributes=CONTROL), ErrorCode.INVALID_RECORD),
    "no sequence": (patched(GOOD, producer_id=5, producer_epoch=0), ErrorCode.INVALID_RECORD),
    "unknown codec": (patched(GOOD, attributes=7), ErrorCode.UNKNOWN_SERVER_ERROR),
    "not gzip": (patched(GOOD, attributes=1), ErrorCode.UNKNOWN_SERVER_ERROR),
}


@pytest.mark.parametrize(("records", "error"), REFUSED.values(), ids=REFUSED)
def test_a_bad_batch_is_refused_and_leaves_no_trace(client, topic, records, error):
    result = client.try_produce(topic, records)
    assert (result.error_code, result.base_offset) == (error, -1)
    assert client.produce(topic, b"next") == 0
    assert client.values(topic) == [b"next"]


def test_a_fragment_after_a_whole_batch_is_dropped(client, topic):
    succeeded(client.try_produce(topic, GOOD + GOOD[:30]))
    client.produce(topic, b"three")
    assert client.values(topic) == [b"one", b"two", b"three"]


def test_a_batch_with_no_producer_id_is_not_idempotent_whatever_its_sequence(client, topic):
    options = {"producer_id": -1, "producer_epoch": 0, "base_sequence": 0}  # as kafkajs sends
    assert [client.produce(topic, b"x", **options) for _ in range(2)] == [0, 1]


def test_the_default_size_limit_is_exact(client, topic):
    limit = 1_048_588
    overhead = len(batch(bytes(1_000_000))) - 1_000_000
    succeeded(client.try_produce(topic, batch(bytes(limit - overhead))))
    too_large = batch(bytes(limit - overhead + 1))
    assert client.try_produce(topic, too_large).error_code == ErrorCode.MESSAGE_TOO_LARGE


def test_a_changed_size_limit_takes_effect_live(client, create_topic):
    topic = create_topic(1, {"max.message.bytes": len(GOOD) - 1})
    assert client.try_produce(topic, GOOD).error_code == ErrorCode.MESSAGE_TOO_LARGE
    client.alter_topic(topic, {"max.message.bytes": len(GOOD)})
    wait_until(lambda: client.try_produce(topic, GOOD).error_code == ErrorCode.NONE)


def test_a_batch_larger_than_a_segment_is_refused(client, create_topic):
    topic = create_topic(1, {"segment.bytes": 1 << 20, "max.message.bytes": 2 << 20})
    result = client.try_produce(topic, batch(bytes(1 << 20)))
    assert result.error_code == ErrorCode.RECORD_LIST_TOO_LARGE


@pytest.mark.parametrize("policy", ["compact", "delete,compact"])
def test_a_compacted_topic_names_the_records_that_lack_a_key(client, create_topic, policy):
    topic = create_topic(1, {"cleanup.policy": policy})
    result = client.try_produce(topic, batch(Record(b"k", b"v"), b"v", Record(b"", b"v"), b"v"))
    assert result.error_code == ErrorCode.INVALID_RECORD
    assert [error.batch_index for error in result.record_errors] == [1, 3]
    assert result.error_message
    assert client.end_offset(topic) == 0


@pytest.mark.parametrize("claimed", [-1, 5, 2**62])
@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_the_batchs_greatest_timestamp_is_recomputed(client, topic, claimed, codec):
    now = now_ms()
    data = batch(*(Record(None, bytes(99), now + n) for n in (0, 9, 3)), codec=codec)
    succeeded(client.try_produce(topic, patched(data, max_timestamp=claimed)))
    assert client.fetch_batches(topic)[0].header.max_timestamp == now + 9


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_log_append_time_replaces_the_producers_timestamps(client, create_topic, codec):
    topic = create_topic(1, {"message.timestamp.type": "LogAppendTime"})
    data = batch(Record(None, bytes(99), 5), Record(None, bytes(99), now_ms() + DAY), codec=codec)
    before = now_ms()
    appended_at = succeeded(client.try_produce(topic, data)).log_append_time_ms
    assert before <= appended_at <= now_ms()

    (stored,) = client.fetch_batches(topic)
    assert stored.header.attributes & LOG_APPEND_TIME
    assert [record.timestamp for record in stored.records] == [appended_at] * 2
    assert stored.codec == codec


def test_a_producer_may_not_claim_log_append_time(client, create_topic):
    topic = create_topic(1, {"message.timestamp.type": "LogAppendTime"})
    result = client.try_produce(topic, patched(GOOD, attributes=LOG_APPEND_TIME))
    assert result.error_code == ErrorCode.INVALID_TIMESTAMP


@pytest.mark.parametrize(
    ("config", "shift"), [({}, 2 * HOUR), ({"message.timestamp.before.max.ms": HOUR}, -2 * HOUR)]
)
def test_a_timestamp_too_far_from_now_is_refused(client, create_topic, config, shift):
    topic = create_topic(1, config)
    result = client.try_produce(topic, batch(b"now", Record(None, b"far", now_ms() + shift)))
    assert result.error_code == ErrorCode.INVALID_TIMESTAMP
    assert [error.batch_index for error in result.record_errors] == [1]
    assert client.produce(topic, b"near", timestamp=now_ms() + shift // 4) == 0


def test_a_record_may_have_no_timestamp(client, create_topic):
    topic = create_topic(1, {"message.timestamp.before.max.ms": HOUR})
    client.produce(topic, b"undated", timestamp=-1)
    assert client.fetch_all(topic)[0].timestamp == -1
