"""DescribeProducers: what partitions remember of their producers, open transactions included."""

from broker.metadata.topics import check_name
from broker.requests.context import Call
from broker.requests.mentions import limit_repeats
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_producers import (
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionResponse,
    ProducerState,
    TopicResponse,
)


def handle(request: DescribeProducersRequest, call: Call) -> DescribeProducersResponse:
    limit_repeats((t.name, index) for t in request.topics for index in t.partition_indexes)
    topics = [
        TopicResponse(topic.name, [_describe(topic.name, i, call) for i in topic.partition_indexes])
        for topic in request.topics
    ]
    return DescribeProducersResponse(topics=topics)


def _describe(topic: str, index: int, call: Call) -> PartitionResponse:
    try:
        check_name(topic)
        call.require(Operation.READ, Resource.TOPIC, topic)
        partition = call.node.partitions.lead(topic, index)
    except KafkaError as error:
        return PartitionResponse(index, error.code, error.message)
    producers = [
        ProducerState(
            producer_id=summary.producer_id,
            producer_epoch=summary.epoch,
            last_sequence=summary.last_sequence,
            last_timestamp=summary.last_timestamp,
            coordinator_epoch=summary.coordinator_epoch,
            current_txn_start_offset=summary.transaction_first_offset,
        )
        for summary in partition.log.producers.summaries()
    ]
    return PartitionResponse(index, ErrorCode.NONE, active_producers=producers)
