"""What waits for fsync, and what a failed one does."""

import errno
import select

import pytest

from harness.batches import batch
from harness.client import produce_request, succeeded
from harness.faulty_disk import JOURNAL, OnFaultyDisk
from harness.transactions import Transactor
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.end_txn import EndTxnRequest
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)

pytestmark = pytest.mark.cordwood_only("it replaces the daemon's calls to the disk")

CACHING = {"cordwood.write.caching": "true"}
EVERY_WRITE = CACHING | {"flush.messages": 1}


@pytest.fixture(scope="module")
def broker(broker_starter):
    with broker_starter(OnFaultyDisk) as start:
        yield start()


def answer(client):
    return client.receive().responses[0].partition_responses[0]


def wait_until_written(broker, topic, size):
    (segment,) = broker.partition_dir(topic).glob("*.log")
    wait_until(lambda: segment.stat().st_size == size, "the batches to be written")


def has_answer(client):
    return bool(select.select([client.socket], [], [], 0)[0])


@pytest.mark.parametrize("acks", [1, -1])
@pytest.mark.parametrize("config", [{}, EVERY_WRITE], ids=["default", "flush.messages"])
def test_a_write_its_duplicate_and_its_readers_wait_for_the_sync(broker, connect, acks, config):
    writer, retrier, reader = connect(), connect(), connect()
    topic, other = reader.create_topic(config=config), reader.create_topic(config=EVERY_WRITE)
    data = batch(b"a", producer_id=reader.new_producer_id(), producer_epoch=0, base_sequence=0)
    synced = topic if config else JOURNAL
    before = broker.syncs(synced)
    with broker.holding_syncs(synced):
        writer.send(produce_request(topic, data, acks=acks), 9)
        wait_until(lambda: broker.syncs(synced) > before)
        retrier.send(produce_request(topic, data, acks=acks), 9)
        assert reader.produce(other, b"the loop and other syncs go on") == 0
        assert not reader.try_fetch(topic).records
        assert reader.end_offset(topic) == 0
        assert not has_answer(writer) and not has_answer(retrier)
    assert [succeeded(answer(each)).base_offset for each in (writer, retrier)] == [0, 0]
    assert reader.values(topic) == [b"a"]


def test_all_partitions_and_connections_that_write_during_one_sync_share_the_next(broker, connect):
    first, *others = (connect() for _ in range(5))
    topics, data = [first.create_topic() for _ in range(5)], batch(b"a")
    before = broker.syncs(JOURNAL)
    with broker.holding_syncs(JOURNAL):
        first.send(produce_request(topics[0], data), 9)
        wait_until(lambda: broker.syncs(JOURNAL) > before)
        for client in others:
            for topic in topics[1:] * 3:
                client.send(produce_request(topic, data), 9)
        for topic in topics[1:]:
            wait_until_written(broker, topic, 12 * len(data))
    offsets = [succeeded(answer(client)).base_offset for client in [first, *others * 12]]
    assert sorted(offsets) == sorted([0, *range(12), *range(12), *range(12), *range(12)])
    assert broker.syncs(JOURNAL) - before == 2
    assert not any(map(broker.syncs, topics))


def test_a_large_write_is_synced_in_its_segment_alone(broker, client, topic):
    before = broker.syncs(JOURNAL)
    client.produce(topic, bytes(1_000_000))
    assert (broker.syncs(topic), broker.syncs(JOURNAL)) == (1, before)


def test_a_commit_and_a_transactions_end_wait_for_the_sync(broker, client, connect, topic):
    producer, committer = Transactor(connect()).init().send(topic, b"a"), connect()
    commit = OffsetCommitRequest(
        "group", -1, topics=[OffsetCommitRequestTopic(topic, [OffsetCommitRequestPartition(0, 1)])]
    )
    wait_until(lambda: not committer.call(commit, 8).topics[0].partitions[0].error_code)
    for sender, request, version in [
        (committer, commit, 8),
        (producer.client, EndTxnRequest(producer.name, producer.id, producer.epoch, True), 3),
    ]:
        before = broker.syncs(JOURNAL)
        with broker.holding_syncs(JOURNAL):
            sender.send(request, version)
            wait_until(lambda before=before: broker.syncs(JOURNAL) > before)
            assert client.try_fetch(topic).last_stable_offset == 0
            assert not has_answer(sender)
        sender.receive()
    wait_until(lambda: client.try_fetch(topic).last_stable_offset == 2)


def test_a_topic_that_stops_caching_syncs_what_it_has(broker, client, create_topic):
    topic = create_topic(config=CACHING)
    client.produce(topic, b"cached")
    assert not broker.syncs(topic)
    client.alter_topic(topic, {"cordwood.write.caching": "false"})
    wait_until(lambda: broker.syncs(topic))


def test_a_failed_sync_of_the_journal_is_made_up_for_in_the_segments(broker, client, topic):
    client.produce(topic, b"a")
    (failed,) = broker.data_dir.glob("*.journal")
    broker.fail_next_sync(JOURNAL, errno.EIO)
    with broker.holding_syncs(topic):
        client.send(produce_request(topic, batch(b"b")), 9)
        wait_until(lambda: broker.syncs(topic))
        assert not has_answer(client)
    assert succeeded(answer(client)).base_offset == 1
    wait_until(lambda: not failed.exists())
    assert client.produce(topic, b"c") == 2


def test_only_the_write_that_reaches_flush_messages_syncs(broker, client, create_topic):
    topic = create_topic(config=CACHING | {"flush.messages": 3})
    syncs = []
    for _ in range(6):
        client.produce(topic, b"a")
        syncs.append(broker.syncs(topic))
    assert syncs == [0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize("flush_ms", [0, 1, 20])
def test_flush_ms_syncs_unasked_and_holds_nothing_back(broker, client, create_topic, flush_ms):
    timed = create_topic(config=CACHING | {"flush.ms": flush_ms})
    plain = create_topic(config=CACHING)
    client.produce(plain, b"a")
    with broker.holding_syncs(timed):
        for _ in range(3):
            client.send(produce_request(timed, batch(b"a")), 9)
        assert [succeeded(answer(client)).base_offset for _ in range(3)] == [0, 1, 2]
        wait_until(lambda: broker.syncs(timed))
        assert client.values(timed) == [b"a"] * 3
    assert not broker.syncs(plain)


def test_a_sync_that_only_lacked_a_descriptor_is_tried_again(broker, client, create_topic):
    topic = create_topic(config=EVERY_WRITE)
    broker.fail_next_sync(topic, errno.EMFILE)
    assert client.produce(topic, b"a") == 0
    assert broker.syncs(topic) == 2


def test_a_failed_sync_takes_its_partition_offline_until_a_restart(broker):
    client = broker.connect()
    failing = [client.create_topic(config=EVERY_WRITE) for _ in range(2)]
    other = client.create_topic(config=EVERY_WRITE)
    for topic, number in zip(failing, (errno.EIO, errno.ENOSPC), strict=True):
        client.produce(topic, b"synced")
        broker.fail_next_sync(topic, number)
        for _ in range(2):  # a second sync would succeed, and prove nothing
            assert (
                client.try_produce(topic, batch(b"b")).error_code == ErrorCode.KAFKA_STORAGE_ERROR
            )
        assert client.try_fetch(topic).error_code == ErrorCode.KAFKA_STORAGE_ERROR
        assert broker.syncs(topic) == 2
        assert len(broker.events("partition offline", partition=f"{topic}-0")) == 1
    client.produce(other, b"served")
    assert client.values(other) == [b"served"]

    broker.stop()
    assert not (broker.data_dir / ".kafka_cleanshutdown").exists()
    client = broker.start().connect()
    for topic in failing:
        client.produce(topic, b"again")
        values = client.values(topic)
        assert (values[0], values[-1]) == (b"synced", b"again")
