"""Groups and transactions follow their partitions' leaders."""

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness.clustered import TRANSACTIONS, RoutingClient
from harness.transactions import Transactor, read_committed
from harness.waiting import DEADLINE, wait_until
from protocol.errors import ErrorCode
from protocol.messages.write_txn_markers import (
    WritableTxnMarker,
    WritableTxnMarkerTopic,
    WriteTxnMarkersRequest,
)


def test_an_open_transaction_and_a_groups_offsets_outlive_each_broker(cluster):
    topic = cluster.create_topic([1, 2, 3], [2, 3, 1], [3, 1, 2])
    servers = {"bootstrap.servers": cluster.bootstrap}
    producer = Producer(servers | {"transactional.id": "mover", "transaction.timeout.ms": 300_000})
    consumer = Consumer(servers | {"group.id": "readers", "enable.auto.commit": False})
    producer.init_transactions(DEADLINE)
    for node in cluster.brokers:
        producer.begin_transaction()
        for index in range(3):
            producer.produce(topic, b"%d" % node, partition=index)
        offsets = [TopicPartition(topic, 0, node)]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), DEADLINE)
        assert producer.flush(DEADLINE) == 0
        cluster.brokers[node].kill()
        (producer.abort_transaction if node == 2 else producer.commit_transaction)(DEADLINE)
        (found,) = consumer.committed([TopicPartition(topic, 0)], DEADLINE)
        assert found.offset == (1 if node == 2 else node)
        cluster.start(node)
        for name in (topic, "__consumer_offsets", "__transaction_state"):
            for index in range(3):
                cluster.wait_for(name, index, seen_by=node, in_sync={1, 2, 3})

    consumer.assign([TopicPartition(topic, index, 0) for index in range(3)])
    read = []
    wait_until(lambda: read.extend(consumer.consume(timeout=0.1)) or len(read) >= 6)
    consumer.close()
    assert sorted(message.value() for message in read) == [b"1"] * 3 + [b"3"] * 3


@pytest.mark.long
def test_a_marker_that_its_retry_has_overtaken_does_not_end_the_next_transaction(cluster):
    with RoutingClient(cluster.brokers) as client:
        client.create_topic(1, name="__transaction_state", leader=TRANSACTIONS)
        topic = client.create_topic()
        transactor = Transactor(client).init().send(topic, b"committed")
        with_epochs = topic.encode() + b"\2\0\0\0\0\1"  # partition 0, and a tagged field
        release = cluster.links.delay(with_epochs, 1, TRANSACTIONS)
        transactor.commit().send(topic, b"aborted")
        release()
        wait_until(lambda: cluster.brokers[1].events("late markers refused"))

        # A retry that went to another leader shows in the epoch.
        stale = WritableTxnMarkerTopic(topic, [0], leader_epochs=[7])
        marker = WritableTxnMarker(transactor.id, transactor.epoch, True, [stale])
        (result,) = client.call(WriteTxnMarkersRequest([marker])).markers[0].topics[0].partitions
        assert result.error_code == ErrorCode.UNKNOWN_LEADER_EPOCH

        transactor.abort()
        assert [each.value for each in read_committed(client, topic)] == [b"committed"]
