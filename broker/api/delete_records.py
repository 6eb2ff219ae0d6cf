"""DeleteRecords: moves the start of logs forward, durably, on every running replica."""

import asyncio
from time import monotonic

from broker.metadata.topics import INTERNAL_TOPICS
from broker.replicas.partition import Partition
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsPartitionResult,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    DeleteRecordsTopicResult,
)

HIGH_WATERMARK = -1
FOLLOWER_POLL_SECONDS = 0.02


async def handle(request: DeleteRecordsRequest, call: Call) -> DeleteRecordsResponse:
    deadline = monotonic() + request.timeout_ms / 1000
    topics, moved = [], []
    async for topic in in_turns(request.topics):
        results = []
        async for asked in in_turns(topic.partitions):
            results.append(result := DeleteRecordsPartitionResult(asked.partition_index, -1))
            try:
                moved.append((_move_start(call, topic.name, asked), result))
            except KafkaError as error:
                result.error_code = error.code
        topics.append(DeleteRecordsTopicResult(topic.name, results))
    saved = False
    for partition, result in moved:
        try:
            if not saved:
                await call.parts.partitions.checkpoint()
                saved = True
            result.low_watermark = await _low_watermark(call, partition, deadline)
        except KafkaError as error:
            result.error_code = error.code
    return DeleteRecordsResponse(topics=topics)


def _move_start(call: Call, topic: str, asked: DeleteRecordsPartition) -> Partition:
    call.require(Operation.DELETE, Resource.TOPIC, topic)
    partition = call.parts.partitions.lead(topic, asked.partition_index)
    log = partition.log
    if topic in INTERNAL_TOPICS:
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION)
    if log.config.compact and not log.config.delete:
        raise KafkaError(ErrorCode.POLICY_VIOLATION)
    if log.raise_start_offset(
        log.high_watermark if asked.offset == HIGH_WATERMARK else asked.offset
    ):
        partition.announce()
    return partition


async def _low_watermark(call: Call, partition: Partition, deadline: float) -> int:
    start = partition.log.start_offset
    while partition.followers and any(
        progress.start_offset < start and replica in call.parts.metadata.image.brokers
        for replica, progress in partition.followers.progress.items()
    ):
        if monotonic() > deadline:
            raise KafkaError(ErrorCode.REQUEST_TIMED_OUT)
        await asyncio.sleep(FOLLOWER_POLL_SECONDS)
    if not partition.leading:
        raise partition.refusal()
    return start
