"""DescribeTransactions, ListTransactions, DescribeProducers, and an operator's abort."""

import pytest

from harness.batches import now_ms
from harness.client import succeeded
from harness.transactions import Transactor, patiently, read_committed
from protocol.errors import ErrorCode
from protocol.messages.describe_producers import (
    DescribeProducersRequest,
    ProducerState,
    TopicRequest,
)
from protocol.messages.list_transactions import ListTransactionsRequest
from protocol.messages.write_txn_markers import (
    WritableTxnMarker,
    WritableTxnMarkerTopic,
    WriteTxnMarkersRequest,
)


def describe_producers(client, topic, partition=0):
    request = DescribeProducersRequest([TopicRequest(topic, [partition])])
    return client.call(request).topics[0].partitions[0]


def list_transactions(client, **filters):
    return patiently(lambda: client.call(ListTransactionsRequest(**filters)))


def test_a_description_follows_the_transaction(create_topic, producer):
    def described():
        state = succeeded(producer.describe())
        assert (state.producer_id, state.producer_epoch) == (producer.id, producer.epoch)
        assert state.transaction_timeout_ms == producer.timeout_ms
        return state.transaction_state, {t.topic: sorted(t.partitions) for t in state.topics}

    topic, before = create_topic(3), now_ms()
    assert described() == ("Empty", {})
    assert producer.describe().transaction_start_time_ms == -1
    producer.try_add(topic, 0, 2)
    assert described() == ("Ongoing", {topic: [0, 2]})
    assert before <= producer.describe().transaction_start_time_ms <= now_ms()
    producer.commit()
    assert described() == ("CompleteCommit", {})


def test_an_unknown_id_is_not_found(client):
    assert Transactor(client).describe().error_code == ErrorCode.TRANSACTIONAL_ID_NOT_FOUND


def test_the_list_can_be_filtered(client, topic, producer):
    idle = Transactor(client).init()
    producer.send(topic, b"x")

    def listed(**filters):
        states = succeeded(list_transactions(client, **filters)).transaction_states
        return {state.transactional_id for state in states} & {producer.name, idle.name}

    assert listed() == {producer.name, idle.name}
    assert listed(state_filters=["Ongoing"]) == {producer.name}
    assert listed(producer_id_filters=[idle.id]) == {idle.name}
    assert listed(state_filters=["Ongoing"], duration_filter=600_000) == set()
    assert listed(transactional_id_pattern=f".*{idle.name[-8:]}") == {idle.name}
    assert listed(transactional_id_pattern=idle.name[-8:]) == set()


def test_bad_filters_are_reported(client):
    reply = list_transactions(client, state_filters=["ongoing"])
    assert (reply.unknown_state_filters, reply.transaction_states) == (["ongoing"], [])
    reply = list_transactions(client, transactional_id_pattern="(")
    assert reply.error_code == ErrorCode.INVALID_REGULAR_EXPRESSION


def test_a_partition_describes_its_producers(client, topic, producer):
    timestamp = now_ms()
    client.produce(topic, b"plain")
    producer.send(topic, b"a", b"b", b"c", timestamp=timestamp)
    assert describe_producers(client, topic).active_producers == [
        ProducerState(producer.id, producer.epoch, 2, timestamp, -1, 1)
    ]
    producer.commit()
    (state,) = describe_producers(client, topic).active_producers
    assert (state.coordinator_epoch, state.current_txn_start_offset) == (0, -1)


@pytest.mark.parametrize(
    ("suffix", "partition", "code"),
    [
        ("", 1, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ("-not", 0, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        ("/", 0, ErrorCode.INVALID_TOPIC_EXCEPTION),
    ],
)
def test_producers_of_no_partition(client, topic, suffix, partition, code):
    assert describe_producers(client, topic + suffix, partition).error_code == code


def test_an_operator_can_abort_with_the_right_epochs(client, topic, producer):
    def abort(epoch, coordinator_epoch):
        topics = [WritableTxnMarkerTopic(topic, [0])]
        marker = WritableTxnMarker(producer.id, epoch, False, topics, coordinator_epoch)
        reply = client.call(WriteTxnMarkersRequest([marker]))
        return reply.markers[0].topics[0].partitions[0].error_code

    producer.init().send(topic, b"kept").commit().send(topic, b"hanging")
    client.produce(topic, b"held up")
    assert abort(producer.epoch - 1, 0) == ErrorCode.INVALID_PRODUCER_EPOCH
    assert abort(producer.epoch, -1) == ErrorCode.TRANSACTION_COORDINATOR_FENCED
    assert abort(producer.epoch, 0) == ErrorCode.NONE
    assert [record.value for record in read_committed(client, topic)] == [b"kept", b"held up"]
