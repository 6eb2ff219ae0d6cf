"""Version 2 of the transaction protocol: writes add their partitions, and ends raise the epoch."""

from copy import copy

import pytest

from harness.batches import batch
from harness.client import produce_request, succeeded, unique_name
from harness.transactions import Transactor, Transactor2, committed_offset, read_committed
from protocol.errors import ErrorCode
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.produce import PartitionProduceData

QUICK_TIMEOUTS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 100}


@pytest.fixture
def producer(client):
    return Transactor2(client).init()


def visible(client, topic, partition=0):
    return [record.value for record in read_committed(client, topic, partition)]


@pytest.mark.parametrize("version", [3, 4])
def test_the_feature_is_in_force(client, version):
    reply = succeeded(client.call(ApiVersionsRequest("tests", "1"), version))
    levels = {each.name: each.max_version_level for each in reply.finalized_features}
    ranges = {each.name: (each.min_version, each.max_version) for each in reply.supported_features}
    assert (levels["transaction.version"], reply.finalized_features_epoch >= 0) == (2, True)
    assert ranges.get("transaction.version") == ((0, 2) if version == 4 else None)


def test_writes_and_offsets_join_the_transaction_by_themselves(client, topic, producer):
    group = unique_name("group")
    producer.send(topic, b"kept").send_offset(group, topic, 1).commit()
    producer.send(topic, b"dropped").send_offset(group, topic, 2).abort()
    assert (visible(client, topic), committed_offset(client, group, topic)) == ([b"kept"], 1)
    assert producer.epoch == producer.describe().producer_epoch == 2


def test_one_request_adds_all_its_partitions(client, create_topic, producer):
    topic = create_topic(3)
    data = batch(
        b"x", producer_id=producer.id, producer_epoch=0, base_sequence=0, transactional=True
    )
    request = produce_request(topic, data, transactional_id=producer.name)
    request.topic_data[0].partition_data = [PartitionProduceData(i, data) for i in (0, 2, 9)]
    results = client.call(request, 12).responses[0].partition_responses
    codes = {each.index: each.error_code for each in results}
    assert codes == {0: 0, 2: 0, 9: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
    assert sorted(producer.describe().topics[0].partitions) == [0, 2]


def test_a_delayed_commit_cannot_tear_the_next_transaction(client, topic, producer):
    delayed = copy(producer.send(topic, b"first"))
    producer.commit().send(topic, b"half of the second")
    assert delayed.try_end(True) == ErrorCode.PRODUCER_FENCED
    producer.send(topic, b"the rest").abort()
    assert visible(client, topic) == [b"first"]


def test_a_delayed_write_cannot_join_the_next_transaction(client, create_topic, producer):
    topic, group = create_topic(2), unique_name("group")
    delayed = copy(producer.send(topic, b"aborted"))
    producer.abort().send(topic, b"committed")
    for partition in (0, 1):
        code = delayed.try_write(topic, b"late", partition=partition)
        assert code == ErrorCode.INVALID_PRODUCER_EPOCH
    assert delayed.try_commit_offset(group, topic, 1) == ErrorCode.INVALID_PRODUCER_EPOCH
    producer.commit()
    assert [visible(client, topic, each) for each in (0, 1)] == [[b"committed"], []]


def test_an_abort_shuts_out_a_first_write_that_is_still_on_its_way(topic, producer):
    delayed = copy(producer)
    assert producer.try_end(True) == ErrorCode.INVALID_TXN_STATE
    producer.abort()
    assert delayed.try_write(topic, b"late") == ErrorCode.INVALID_PRODUCER_EPOCH


def test_a_transaction_begins_at_sequence_0(client, topic, producer):
    client.produce(topic, b"someone else's")

    def send(sequence):
        fields = {"producer_id": producer.id, "producer_epoch": 0, "base_sequence": sequence}
        data = batch(b"x", transactional=True, **fields)
        return client.try_produce(
            topic, data, version=12, transactional_id=producer.name
        ).error_code

    assert [send(1), send(0), send(1)] == [ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, 0, 0]


@pytest.mark.parametrize("commit", [True, False])
def test_a_repeated_end_gets_the_same_answer(topic, producer, commit):
    repeat = copy(producer.send(topic, b"x"))
    producer.commit() if commit else producer.abort()
    assert repeat.try_end(not commit) != ErrorCode.NONE
    assert (repeat.try_end(commit), repeat.epoch) == (ErrorCode.NONE, producer.epoch)


def test_the_two_versions_share_a_partition_and_take_over_an_id(client, topic, producer):
    old = Transactor(client).init().send(topic, b"1")
    producer.send(topic, b"2").commit().send(topic, b"left open")
    old.commit()
    heir = Transactor(client, producer.name).init().send(topic, b"3").commit()
    assert producer.try_end(True) == ErrorCode.PRODUCER_FENCED
    Transactor2(client, heir.name).init().send(topic, b"4").commit()
    assert visible(client, topic) == [b"1", b"2", b"3", b"4"]


@pytest.mark.cordwood_only("Kafka takes it for a repeat of the heir's commit")
def test_a_fenced_producer_is_not_told_of_its_heirs_commit(client, topic, producer):
    Transactor(client, producer.name).init().send(topic, b"x").commit()
    assert producer.try_end(True) == ErrorCode.PRODUCER_FENCED


def test_a_lost_answer_and_a_timeout_are_overcome_after_a_restart(start_broker):
    broker = start_broker(QUICK_TIMEOUTS)
    client = broker.connect()
    topic = client.create_topic()
    slow = Transactor2(client, timeout_ms=500).init().send(topic, b"timed out")
    slow.wait_for("CompleteAbort")
    unanswered = Transactor2(client).init().send(topic, b"1")
    copy(unanswered).commit()

    client = slow.client = unanswered.client = broker.restart().connect()
    unanswered.commit().send(topic, b"2").commit()
    assert slow.try_end(True) == ErrorCode.INVALID_TXN_STATE
    slow.abort()
    assert (slow.epoch, visible(client, topic)) == (1, [b"1", b"2"])
