"""Old segments go, by age, by size and below the log start offset."""

import os
import select

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from harness.batches import Record, now_ms, read_batches, records_of
from harness.client import FETCH_VERSION, fetch_request, succeeded
from harness.segments import (
    COMPACTING,
    DAY,
    HOUR,
    ROLLING,
    segment_bases,
    segment_file,
    write_segments,
)
from harness.waiting import DEADLINE, eventually, wait_until
from protocol.errors import ErrorCode

PROMPT = {"log.retention.check.interval.ms": 50, "log.cleaner.backoff.ms": 50}


@pytest.fixture(scope="module")
def broker(broker_starter, broker_kind):
    with broker_starter(broker_kind) as start:
        yield start(PROMPT)


def wait_for_start(client, topic, offset):
    wait_until(lambda: client.start_offset(topic) >= offset, f"{topic} to start at {offset}")
    assert client.start_offset(topic) == offset


def wait_for_a_whole_check(client):
    """Two topics expire one after the other, so every log has been looked at in between."""
    for _ in range(2):
        topic = client.create_topic(config={"retention.bytes": 0})
        client.produce(topic, b"value")
        wait_for_start(client, topic, 1)


def test_segments_go_by_their_largest_timestamp(client, create_topic):
    topic = create_topic(config=ROLLING | {"retention.ms": DAY})
    write_segments(client, topic, [[b"old"], [b"old"]])
    client.produce(topic, Record(None, b"old", now_ms() - 2 * DAY), Record(None, b"young"))
    wait_for_start(client, topic, 2)
    wait_for_a_whole_check(client)
    assert client.values(topic) == [b"old", b"young"]
    assert client.try_fetch(topic, 1).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


def test_a_log_that_has_wholly_expired_is_rolled_and_goes_on(broker, client, create_topic):
    topic = create_topic(config={"retention.ms": HOUR})
    client.produce(topic, b"old", b"old", timestamp=now_ms() - DAY)
    wait_for_start(client, topic, 2)
    wait_until(lambda: segment_bases(broker.partition_dir(topic)) == [2])
    assert client.produce(topic, b"new") == 2


def test_the_size_limit_leaves_at_least_that_much(broker, client, create_topic):
    topic = create_topic(config=ROLLING)
    write_segments(client, topic, [[bytes(1000)]] * 5)
    size = segment_file(broker.partition_dir(topic), 0).stat().st_size
    client.alter_topic(topic, {"retention.bytes": 2 * size + 1})
    wait_for_start(client, topic, 2)
    wait_for_a_whole_check(client)
    assert client.offsets(topic) == [2, 3, 4]


def test_with_the_start_at_28_the_segments_at_0_and_11_go(broker, client, create_topic):
    topic = create_topic(config=ROLLING)
    write_segments(client, topic, [[b"value"] * count for count in (11, 12, 12, 1)])
    directory = broker.partition_dir(topic)
    assert segment_bases(directory) == [0, 11, 23, 35]
    succeeded(client.try_delete_records(topic, 28))
    wait_until(lambda: segment_bases(directory) == [23, 35])
    assert client.offsets(topic) == list(range(28, 36))


@pytest.mark.parametrize("policy", ["compact,delete", "delete,compact"])
def test_both_policies_apply_together(client, create_topic, policy):
    topic = create_topic(config=COMPACTING | {"cleanup.policy": policy})
    write_segments(client, topic, [[Record(b"k", b"1"), Record(b"k", b"2")], [Record(b"j", b"1")]])
    wait_until(lambda: client.offsets(topic) == [1, 2])
    client.alter_topic(topic, {"retention.ms": HOUR})
    wait_for_start(client, topic, 3)


def test_compact_alone_ignores_age(client, create_topic):
    topic = create_topic(config=COMPACTING | {"retention.ms": 1})
    write_segments(client, topic, [[Record(b"k", b"1"), Record(b"k", b"2")], [Record(b"j", b"1")]])
    wait_until(lambda: client.offsets(topic) == [1, 2])
    wait_for_a_whole_check(client)
    assert client.offsets(topic) == [1, 2]


async def test_deleted_files_appear_and_vanish_while_aiokafka_goes_on(broker, create_topic):
    topic = create_topic(config=ROLLING | {"retention.ms": DAY, "file.delete.delay.ms": 1500})
    directory = broker.partition_dir(topic)
    async with AIOKafkaProducer(bootstrap_servers=broker.bootstrap) as producer:
        await producer.send_and_wait(topic, b"old", timestamp_ms=now_ms() - 2 * DAY)
        await producer.send_and_wait(topic, b"new")
    renamed = [segment_file(directory, 0, f".{kind}.deleted") for kind in ("log", "timeindex")]
    await eventually(lambda: all(path.exists() for path in renamed))
    assert not segment_file(directory, 0).exists()
    async with AIOKafkaConsumer(
        bootstrap_servers=broker.bootstrap, auto_offset_reset="earliest", fetch_max_wait_ms=10
    ) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        assert (await consumer.getone()).value == b"new"
    await eventually(lambda: not list(directory.glob("*.deleted")))


@pytest.mark.cordwood_only("Kafka breaks off a reply whose file is deleted")
@pytest.mark.parametrize("change", [{"retention.ms": 1}, COMPACTING])
def test_a_reply_arrives_whole_although_its_segment_goes(broker, connect, create_topic, change):
    topic = create_topic(config=ROLLING | {"file.delete.delay.ms": 0})
    client, reader = connect(), connect()
    values = [bytes([number]) * 1_000_000 for number in range(24)]  # more than sockets hold
    for value in values:
        client.produce(topic, Record(b"k", value), timestamp=now_ms() - DAY)
    client.produce(topic, Record(b"rolls", b"the segment"))
    first = segment_file(broker.partition_dir(topic), 0)
    inode = first.stat().st_ino

    request = fetch_request(topic, {0: 0}, partition_max_bytes=50 << 20, max_bytes=50 << 20)
    reader.send(request, FETCH_VERSION)
    assert select.select([reader.socket], [], [], DEADLINE)[0], "the reply never began"
    client.alter_topic(topic, change)
    wait_until(lambda: inode not in {entry.inode() for entry in os.scandir(first.parent)})

    (partition,) = reader.receive().responses[0].partitions
    assert [record.value for record in records_of(read_batches(partition.records))] == values


@pytest.mark.cordwood_only("Kafka's first check comes after 30 seconds")
def test_the_first_check_waits_no_longer_than_the_interval(start_broker):
    broker = start_broker(PROMPT | {"log.initial.task.delay.ms": DAY})
    wait_for_a_whole_check(broker.connect())
    (first, *_) = wait_until(lambda: broker.events("segments deleted"))
    assert (first["reason"], first["segments"]) == ("retention.bytes", 1)
