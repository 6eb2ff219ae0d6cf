"""WriteTxnMarkers: markers from outside the coordinator, as `kafka-transactions abort` sends."""

from functools import partial

from broker.coordinators.runtime.machine import Producer
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.write_txn_markers import (
    WritableTxnMarkerPartitionResult,
    WritableTxnMarkerResult,
    WritableTxnMarkerTopicResult,
    WriteTxnMarkersRequest,
    WriteTxnMarkersResponse,
)
from protocol.records.markers import Marker
from protocol.topic_partition import TopicPartition, by_topic

Results = dict[TopicPartition, ErrorCode]


async def handle(request: WriteTxnMarkersRequest, call: Call) -> WriteTxnMarkersResponse:
    allowed = call.would_allow(Operation.ALTER, Resource.CLUSTER) or call.allows(
        Operation.CLUSTER_ACTION, Resource.CLUSTER
    )
    markers = call.parts.transactions.local_markers
    is_late = partial(markers.is_late, request.sender, request.unanswered)
    if allowed:
        is_late()  # which takes note of the count, even if there is no marker
    by_producer: dict[int, Results] = {}
    async for entry in in_turns(request.markers):
        targets = [
            TopicPartition(topic.name, i) for topic in entry.topics for i in topic.partition_indexes
        ]
        # In another epoch, the retry may have gone to another leader.
        epochs = {
            TopicPartition(topic.name, index): epoch
            for topic in entry.topics
            for index, epoch in zip(topic.partition_indexes, topic.leader_epochs, strict=False)
        }
        if allowed and is_late():  # its retry may overtake it between two entries
            results = dict.fromkeys(targets, ErrorCode.REQUEST_TIMED_OUT)
        elif allowed:
            producer = Producer(entry.producer_id, entry.producer_epoch)
            marker = Marker(entry.transaction_result, entry.coordinator_epoch)
            results = await markers.write(producer, marker, targets, epochs)
        else:
            results = dict.fromkeys(targets, ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
        if results:
            by_producer.setdefault(entry.producer_id, {}).update(results)
    return WriteTxnMarkersResponse([_result(*entry) for entry in by_producer.items()])


def _result(producer_id: int, results: Results) -> WritableTxnMarkerResult:
    topics = [
        WritableTxnMarkerTopicResult(
            topic,
            [
                WritableTxnMarkerPartitionResult(i, results[TopicPartition(topic, i)])
                for i in indexes
            ],
        )
        for topic, indexes in by_topic(results).items()
    ]
    return WritableTxnMarkerResult(producer_id, topics)
