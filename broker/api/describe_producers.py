"""DescribeProducers: what partitions remember of their producers, open transactions included."""

from broker.metadata.topics import check_name
from broker.replicas.partition import Partition
from broker.requests.context import Call
from broker.requests.repeated_names import limit_repeats
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_producers import (
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionResponse,
    ProducerState,
    TopicRequest,
    TopicResponse,
)
from storage.log.earlier_producers import prepare_snapshot


async def handle(request: DescribeProducersRequest, call: Call) -> DescribeProducersResponse:
    limit_repeats((t.name, index) for t in request.topics for index in t.partition_indexes)
    topics = []
    async for topic in in_turns(request.topics):
        described = [
            await _describe(topic, index, call) async for index in in_turns(topic.partition_indexes)
        ]
        topics.append(TopicResponse(topic.name, described))
    return DescribeProducersResponse(topics=topics)


async def _describe(asked: TopicRequest, index: int, call: Call) -> PartitionResponse:
    topic = asked.name
    try:
        check_name(topic)
        call.require(Operation.READ, Resource.TOPIC, topic)
        partition = call.parts.partitions.lead(topic, index)
        if asked.snapshot_offset >= 0:
            snapshot = await _snapshot(partition, asked.snapshot_offset, call)
            return PartitionResponse(index, snapshot=snapshot)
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


async def _snapshot(partition: Partition, offset: int, call: Call) -> bytes:
    """For a follower whose log starts at `offset`."""
    call.require(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    log = partition.log
    async with partition.maintenance:  # so that the files stay
        if not log.start_offset <= offset <= log.end_offset:
            raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE)
        try:
            return await call.parts.workers.read(
                prepare_snapshot(log, offset), tiered=log.has_tiered
            )
        except OSError as error:
            raise partition.storage_error(error) from error
