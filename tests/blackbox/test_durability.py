"""What waits for fsync, and what a failed one does."""

import errno
import select

import pytest

from harness.batches import batch
from harness.client import produce_request, succeeded
from harness.faulty_disk import OnFaultyDisk
from harness.waiting import wait_until
from protocol.errors import ErrorCode

pytestmark = pytest.mark.cordwood_only("it replaces the daemon's calls to the disk")

EVERY_WRITE = {"flush.messages": 1}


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
def test_a_write_its_duplicate_and_its_readers_wait_for_the_sync(broker, connect, acks):
    writer, retrier, reader = connect(), connect(), connect()
    topic, other = reader.create_topic(config=EVERY_WRITE), reader.create_topic(config=EVERY_WRITE)
    data = batch(b"a", producer_id=reader.new_producer_id(), producer_epoch=0, base_sequence=0)
    with broker.holding_syncs(topic):
        writer.send(produce_request(topic, data, acks=acks), 9)
        wait_until(lambda: broker.syncs(topic))
        retrier.send(produce_request(topic, data, acks=acks), 9)
        assert reader.produce(other, b"the loop and other syncs go on") == 0
        assert not reader.try_fetch(topic).records
        assert reader.end_offset(topic) == 0
        assert not has_answer(writer) and not has_answer(retrier)
    assert [succeeded(answer(each)).base_offset for each in (writer, retrier)] == [0, 0]
    assert reader.values(topic) == [b"a"]


def test_the_writes_that_arrive_during_one_sync_share_the_next(broker, connect, create_topic):
    topic, data = create_topic(config=EVERY_WRITE), batch(b"a")
    first, *others = (connect() for _ in range(5))
    with broker.holding_syncs(topic):
        first.send(produce_request(topic, data), 9)
        wait_until(lambda: broker.syncs(topic))
        for client in others * 10:
            client.send(produce_request(topic, data), 9)
        wait_until_written(broker, topic, 41 * len(data))
    offsets = [succeeded(answer(client)).base_offset for client in [first, *others * 10]]
    assert sorted(offsets) == list(range(41))
    assert broker.syncs(topic) == 2


def test_only_the_write_that_reaches_flush_messages_syncs(broker, client, create_topic):
    topic = create_topic(config={"flush.messages": 3})
    syncs = []
    for _ in range(6):
        client.produce(topic, b"a")
        syncs.append(broker.syncs(topic))
    assert syncs == [0, 0, 1, 1, 1, 2]


def test_flush_ms_syncs_unasked_and_holds_nothing_back(broker, client, create_topic):
    timed, plain = create_topic(config={"flush.ms": 20}), create_topic()
    client.produce(plain, b"a")
    with broker.holding_syncs(timed):
        client.produce(timed, b"a")
        wait_until(lambda: broker.syncs(timed))
        assert client.values(timed) == [b"a"]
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
