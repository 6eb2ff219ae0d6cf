"""OffsetForLeaderEpoch: where an epoch ended, from which a reader can tell that it lost records."""

from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.offset_for_leader_epoch import (
    EpochEndOffset,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
)


async def handle(request: OffsetForLeaderEpochRequest, call: Call) -> OffsetForLeaderEpochResponse:
    topics = [
        OffsetForLeaderTopicResult(
            t.topic, [_end(call, t.topic, each) async for each in in_turns(t.partitions)]
        )
        async for t in in_turns(request.topics)
    ]
    return OffsetForLeaderEpochResponse(topics=topics)


def _end(call: Call, topic: str, asked: OffsetForLeaderPartition) -> EpochEndOffset:
    try:
        if not call.would_allow(Operation.CLUSTER_ACTION, Resource.CLUSTER):
            call.require(Operation.DESCRIBE, Resource.TOPIC, topic)
        partition = call.parts.partitions.lead(topic, asked.partition, asked.current_leader_epoch)
    except KafkaError as error:
        return EpochEndOffset(error.code, asked.partition)
    epoch, end_offset = partition.log.end_of_epoch(asked.leader_epoch)
    return EpochEndOffset(ErrorCode.NONE, asked.partition, epoch, end_offset)
