"""InitProducerId, and the sequence checks that make a retry harmless."""

import pytest

from harness.batches import batch, now_ms
from harness.client import succeeded
from harness.segments import MINUTE, ROLLING, segment_bases
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.init_producer_id import InitProducerIdRequest

OUT_OF_ORDER = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER.name
LAST_SEQUENCE = 2**31 - 1


def sender(client, topic, producer_id):
    """`send(sequence)` gives the first offset of the batch, or the error."""

    def send(sequence, *, epoch=0, count=1, partition=0):
        data = batch(
            *[b"x"] * count, producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence
        )
        result = client.try_produce(topic, data, partition)
        return ErrorCode(result.error_code).name if result.error_code else result.base_offset

    return send


@pytest.fixture
def send(client, topic):
    return sender(client, topic, client.new_producer_id())


@pytest.mark.parametrize("version", range(5))
def test_each_producer_gets_an_id_of_its_own(client, version):
    earlier = client.new_producer_id()
    reply = succeeded(client.call(InitProducerIdRequest(transactional_id=None), version))
    assert reply.producer_id > earlier >= 0
    assert reply.producer_epoch == 0


def test_an_idempotent_producer_that_starts_over_gets_a_new_id(client):
    old = client.new_producer_id()
    request = InitProducerIdRequest(transactional_id=None, producer_id=old, producer_epoch=0)
    reply = succeeded(client.call(request, 4))
    assert (reply.producer_id != old, reply.producer_epoch) == (True, 0)


def test_a_repeat_is_answered_with_its_first_offset_and_not_written(client, topic, send):
    assert [send(0, count=3), send(3), send(0, count=3), send(3)] == [0, 3, 0, 3]
    assert client.end_offset(topic) == 4


def test_the_last_five_batches_are_remembered(send):
    assert [send(sequence) for sequence in range(6)] == [0, 1, 2, 3, 4, 5]
    assert [send(1), send(0)] == [1, OUT_OF_ORDER]


def test_a_gap_or_an_overlap_is_refused(send):
    assert send(0, count=2) == 0
    assert [send(3), send(1, count=2), send(0)] == [OUT_OF_ORDER] * 3
    assert send(2) == 2


def test_an_unknown_producer_may_start_at_any_sequence(client, topic, send):
    client.produce(topic, b"someone else's")
    assert [send(41), send(42)] == [1, 2]


@pytest.mark.cordwood_only("Kafka 4.4 stores the second batch, and then never the first")
def test_the_first_batch_of_a_partition_cannot_be_overtaken(send):
    """KAFKA-15591."""
    assert [send(1), send(0), send(1)] == [OUT_OF_ORDER, 0, 1]


def test_an_unknown_producer_may_go_on_in_a_partition_that_was_emptied(client, topic, send):
    client.produce(topic, b"someone else's")
    succeeded(client.try_delete_records(topic, 1))
    assert send(41) == 1


def test_a_producer_may_go_on_in_a_topic_that_was_made_anew(client, topic, send):
    assert send(0) == 0
    for _ in range(2):
        client.delete_topic(topic)
        client.create_topic(name=topic)
    assert [send(1), send(2)] == [0, 1]


@pytest.mark.cordwood_only("Kafka 4.4 stores the second batch, and then never the first")
def test_a_producer_that_came_after_the_deletion_starts_at_0(client, topic, send):
    assert send(0) == 0
    client.delete_topic(topic)
    client.create_topic(name=topic)
    send = sender(client, topic, client.new_producer_id())
    assert [send(1), send(0), send(1)] == [OUT_OF_ORDER, 0, 1]


def test_a_producer_may_go_on_with_an_id_from_a_cluster_that_was_wiped(client, topic):
    assert sender(client, topic, 2**62)(41) == 0


def test_a_new_epoch_starts_at_0_and_fences_the_old_one(send):
    assert send(0) == 0
    assert send(1, epoch=1) == OUT_OF_ORDER
    assert send(0, epoch=1) == 1
    assert send(1, epoch=0) == ErrorCode.INVALID_PRODUCER_EPOCH.name


def test_sequences_wrap_around(client, topic, send):
    client.produce(topic, b"someone else's")
    assert send(LAST_SEQUENCE - 1, count=3) == 1
    assert [send(1), send(LAST_SEQUENCE - 1, count=3)] == [4, 1]


def test_sequences_are_kept_per_producer_and_partition(client, create_topic):
    topic = create_topic(2)
    first, second = (sender(client, topic, client.new_producer_id()) for _ in range(2))
    assert [first(0), second(0), first(0, partition=1), first(1)] == [0, 1, 0, 2]


def test_a_producer_is_remembered_after_its_records_are_deleted(broker, client, create_topic):
    topic = create_topic(1, ROLLING)
    producer_id = client.new_producer_id()
    send = sender(client, topic, producer_id)
    assert send(0) == 0
    client.produce(topic, b"in the next segment", timestamp=now_ms() + 40 * MINUTE)
    succeeded(client.try_delete_records(topic, 1))
    wait_until(lambda: segment_bases(broker.partition_dir(topic)) == [1])
    assert [send(5), send(1)] == [OUT_OF_ORDER, 2]


@pytest.mark.parametrize("kill", [False, True], ids=["clean", "killed"])
def test_a_restart_forgets_no_sequence_and_reuses_no_id(start_broker, kill):
    broker = start_broker()
    client = broker.connect()
    topic = client.create_topic()
    producer_id, unused_id = client.new_producer_id(), client.new_producer_id()
    send = sender(client, topic, producer_id)
    assert [send(0, epoch=1, count=2), send(2, epoch=1)] == [0, 2]

    client = broker.restart(kill=kill).connect()
    send = sender(client, topic, producer_id)
    assert send(2, epoch=1) == 2
    assert send(4, epoch=1) == OUT_OF_ORDER
    assert send(3, epoch=0) == ErrorCode.INVALID_PRODUCER_EPOCH.name
    assert send(3, epoch=1) == 3
    assert client.new_producer_id() > unused_id


def test_an_idle_producer_is_forgotten(start_broker):
    settings = {"producer.id.expiration.ms": 1, "producer.id.expiration.check.interval.ms": 20}
    client = start_broker(settings).connect()
    send = sender(client, client.create_topic(), client.new_producer_id())
    assert send(0) == 0
    wait_until(lambda: send(7) == 1, "a gap in the sequence to be accepted")
