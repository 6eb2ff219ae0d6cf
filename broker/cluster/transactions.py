"""Transactions whose coordinator and partitions are on different brokers."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Collection, Iterable

from broker.client.connection import Unreachable
from broker.cluster.peers import Peers
from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.coordinators.transactions.markers import MarkerWriter
from broker.coordinators.transactions.state import Status
from broker.metadata.features import TRANSACTION_VERSION, level_of
from broker.metadata.service import Metadata
from broker.metadata.topics import NO_LEADER
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError, raise_if
from protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnTopic,
    AddPartitionsToTxnTransaction,
)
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
from protocol.topic_partition import TopicPartition, by_topic

Results = dict[TopicPartition, ErrorCode]
# The coordinator lacks a partition that is led here, so one of the two has older metadata.
_NOT_IN_STEP = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.OPERATION_NOT_ATTEMPTED)


class ClusterTransactions(TransactionCoordinator):
    def __init__(self, services: Services, peers: Peers) -> None:
        super().__init__(services)
        self._peers = peers
        self._node_id = services.metadata.image.config.settings.node_id
        self._markers = RoutedMarkers(services.metadata, self.local_markers, peers)

    async def _ask_coordinator(
        self, name: str, producer: Producer, targets: Collection[TopicPartition], add: bool
    ) -> set[TopicPartition]:
        leader = await self.leader_for(name) if name else self._node_id
        if leader == self._node_id:
            return await self.add_or_verify(name, producer, targets, add)
        try:
            if level_of(self.services.metadata.image, leader, TRANSACTION_VERSION):
                return await self._add_or_verify_at(leader, name, producer, targets, add)
            # A broker of 0.1.0 cannot add for others. While there is one, clients do it themselves.
            return set(targets) - await self._partitions_at(leader, name, producer)
        except Unreachable as error:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, str(error)) from error

    async def _add_or_verify_at(
        self,
        leader: int,
        name: str,
        producer: Producer,
        targets: Collection[TopicPartition],
        add: bool,
    ) -> set[TopicPartition]:
        topics = [AddPartitionsToTxnTopic(*entry) for entry in by_topic(targets).items()]
        entry = AddPartitionsToTxnTransaction(name, *producer, not add, topics)
        request = AddPartitionsToTxnRequest([entry])
        reply = await self._peers.ask(leader, request, AddPartitionsToTxnResponse)
        raise_if(reply.error_code)
        missing = set()
        for topic in reply.results_by_transaction[0].topic_results:
            for result in topic.results_by_partition:
                code = ErrorCode(result.partition_error_code)
                if code == ErrorCode.TRANSACTION_ABORTABLE:
                    missing.add(TopicPartition(topic.name, result.partition_index))
                elif code in _NOT_IN_STEP:
                    raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
                elif code:
                    raise KafkaError(code)
        return missing

    async def _partitions_at(
        self, leader: int, name: str, producer: Producer
    ) -> set[TopicPartition]:
        request = DescribeTransactionsRequest([name])
        reply = await self._peers.ask(leader, request, DescribeTransactionsResponse)
        (found,) = reply.transaction_states
        if found.error_code not in (ErrorCode.NONE, ErrorCode.TRANSACTIONAL_ID_NOT_FOUND):
            raise KafkaError(ErrorCode(found.error_code))
        if found.error_code or found.producer_id != producer.id:
            raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
        if found.producer_epoch != producer.epoch:
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        topics = found.topics if found.transaction_state == Status.ONGOING.label else []
        return {TopicPartition(each.topic, index) for each in topics for index in each.partitions}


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
