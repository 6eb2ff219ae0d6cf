"""ListOffsets: a partition's first or last offset, or the offset for a time."""

from collections import Counter
from functools import partial
from itertools import takewhile

from broker.replicas.partition import Partition
from broker.replicas.reading import READ_COMMITTED
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsPartitionResponse,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopicResponse,
)
from protocol.records.batch import NO_TIMESTAMP
from storage.log.log import Log
from storage.log.lookup import Found, find_max_timestamp, find_time

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED = -1, -2, -3, -4, -5
FIRST_VERSION_WITH = {LATEST: 1, EARLIEST: 1, MAX_TIMESTAMP: 7, EARLIEST_LOCAL: 8, LATEST_TIERED: 9}
FIRST_VERSION_WITH_NOT_AVAILABLE = 5
CONSUMER = -1


async def handle(request: ListOffsetsRequest, call: Call) -> ListOffsetsResponse:
    mentions = Counter((t.name, p.partition_index) for t in request.topics for p in t.partitions)
    topics = []
    async for topic in in_turns(request.topics):
        results = []
        async for asked in in_turns(topic.partitions):
            results.append(result := ListOffsetsPartitionResponse(asked.partition_index))
            try:
                call.require(Operation.DESCRIBE, Resource.TOPIC, topic.name)
                if mentions[topic.name, asked.partition_index] > 1:
                    raise KafkaError(ErrorCode.INVALID_REQUEST)
                if found := await _look_up(request, call, topic.name, asked):
                    result.offset, result.timestamp, result.leader_epoch = found
            except KafkaError as error:
                result.error_code = error.code
        topics.append(ListOffsetsTopicResponse(topic.name, results))
    return ListOffsetsResponse(topics=topics)


async def _look_up(
    request: ListOffsetsRequest, call: Call, topic: str, asked: ListOffsetsPartition
) -> tuple[int, int, int] | None:
    """An offset, its record's timestamp, and its leader epoch."""
    time = asked.timestamp
    if time < 0 and not FIRST_VERSION_WITH.get(time, call.version + 1) <= call.version:
        raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
    partition = call.parts.partitions.lead(topic, asked.partition_index, asked.current_leader_epoch)
    log = partition.log
    if time in (EARLIEST, EARLIEST_LOCAL):
        offset = log.start_offset if time == EARLIEST else log.local_start_offset
        return offset, NO_TIMESTAMP, log.epochs.epoch_at(offset)
    if time == LATEST_TIERED:
        offset = _tiered_end(call, log) - 1
        return (offset, NO_TIMESTAMP, log.epochs.epoch_at(offset)) if offset >= 0 else None
    bound = log.end_offset
    if request.replica_id == CONSUMER:
        committed_only = request.isolation_level == READ_COMMITTED
        bound = log.last_stable_offset if committed_only else log.high_watermark
    found = None if time == LATEST else await _search(call, partition, time, bound)
    if found:
        return *found, log.epochs.epoch_at(found[0])
    if request.replica_id == CONSUMER and partition.high_watermark_lags:
        known = call.version >= FIRST_VERSION_WITH_NOT_AVAILABLE
        raise KafkaError(
            ErrorCode.OFFSET_NOT_AVAILABLE if known else ErrorCode.LEADER_NOT_AVAILABLE
        )
    return (bound, NO_TIMESTAMP, partition.leader_epoch) if time == LATEST else None


def _tiered_end(call: Call, log: Log) -> int:
    """As in Kafka, only closed segments count, whether or not they are still on the disk."""
    if not (bucket := call.parts.partitions.bucket) or not (log.config.tiered or log.has_tiered):
        return 0
    copied = takewhile(lambda each: not each.size or bucket.has_copy(each), log.segments[:-1])
    count = len(list(copied))
    return log.segments[count].base_offset if count else 0


async def _search(call: Call, partition: Partition, time: int, bound: int) -> Found:
    log = partition.log
    on_thread = partial(call.parts.workers.read, tiered=log.has_tiered)
    try:
        if time == MAX_TIMESTAMP:
            return await find_max_timestamp(log, bound, on_thread)
        return await find_time(log, time, bound, on_thread)
    except OSError as error:
        raise partition.storage_error(error) from error
