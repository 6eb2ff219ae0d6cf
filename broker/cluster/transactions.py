"""Transactions whose coordinator and partitions are on different brokers."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Iterable

from broker.client.connection import Unreachable
from broker.cluster.peers import Peers
from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.coordinators.transactions.markers import MarkerWriter
from broker.coordinators.transactions.state import Status, by_topic
from broker.metadata.service import Metadata
from broker.metadata.topics import NO_LEADER
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_transactions import (
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
)
from protocol.messages.write_txn_markers import (
    WritableTxnMarker,
    WritableTxnMarkerTopic,
    WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
)
from protocol.records.markers import Marker
from protocol.topic_partition import TopicPartition

Results = dict[TopicPartition, ErrorCode]


class ClusterTransactions(TransactionCoordinator):
    def __init__(self, services: Services, peers: Peers) -> None:
        super().__init__(services)
        self._peers = peers
        self._node_id = services.metadata.image.config.settings.node_id
        self._markers = RoutedMarkers(services.metadata, self.local_markers, peers)

    async def check_added(self, name: str, producer: Producer, target: TopicPartition) -> None:
        leader = await self.leader_for(name) if name else self._node_id
        if leader == self._node_id:
            return await super().check_added(name, producer, target)
        try:
            request = DescribeTransactionsRequest([name])
            reply = await self._peers.ask(leader, request, DescribeTransactionsResponse)
        except Unreachable as error:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, str(error)) from error
        (found,) = reply.transaction_states
        if found.error_code not in (ErrorCode.NONE, ErrorCode.TRANSACTIONAL_ID_NOT_FOUND):
            raise KafkaError(ErrorCode(found.error_code))
        if found.error_code or found.producer_id != producer.id:
            raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
        if found.producer_epoch != producer.epoch:
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        added = any(
            each.topic == target[0] and target[1] in each.partitions for each in found.topics
        )
        if found.transaction_state != Status.ONGOING.label or not added:
            raise KafkaError(ErrorCode.TRANSACTION_ABORTABLE)
        return None


class RoutedMarkers:
    """A `MarkerWriter` that sends each marker to its partition's leader."""

    def __init__(self, metadata: Metadata, local: MarkerWriter, peers: Peers) -> None:
        self._metadata, self._local, self._peers = metadata, local, peers
        # With these and the leader epochs, a leader tells a marker that its retry has overtaken.
        self._sender = secrets.randbits(63)
        self._unanswered = Counter[int]()  # by node id

    async def write(
        self, producer: Producer, marker: Marker, targets: Iterable[TopicPartition]
    ) -> Results:
        by_leader: dict[int, list[TopicPartition]] = {}
        for target in targets:
            state = self._metadata.image.partition_state(*target)
            by_leader.setdefault(state.leader if state else NO_LEADER, []).append(target)
        writes = (
            self._write_at(leader, producer, marker, each) for leader, each in by_leader.items()
        )
        return {
            target: code for part in await asyncio.gather(*writes) for target, code in part.items()
        }

    async def _write_at(
        self, leader: int, producer: Producer, marker: Marker, targets: list[TopicPartition]
    ) -> Results:
        if leader == self._metadata.image.config.settings.node_id:
            return await self._local.write(producer, marker, targets)
        results = dict.fromkeys(targets, ErrorCode.NOT_LEADER_OR_FOLLOWER)
        topics = [
            WritableTxnMarkerTopic(name, indexes, [self._epoch_of(name, each) for each in indexes])
            for name, indexes in by_topic(targets).items()
        ]
        entry = WritableTxnMarker(*producer, marker.committed, topics, marker.coordinator_epoch)
        request = WriteTxnMarkersRequest([entry], self._sender, self._unanswered[leader])
        try:
            reply = await self._peers.ask(leader, request, WriteTxnMarkersResponse)
        except Unreachable:
            self._unanswered[leader] += 1
            return results
        for topic in (topic for each in reply.markers for topic in each.topics):
            for partition in topic.partitions:
                target = TopicPartition(topic.name, partition.partition_index)
                results[target] = ErrorCode(partition.error_code)
        return results

    def _epoch_of(self, topic: str, index: int) -> int:
        state = self._metadata.image.partition_state(topic, index)
        return state.leader_epoch if state else 0
