"""Produces records to their partitions' leaders, and waits for every replica in sync."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from broker.metadata.topics import Topic
from broker.requests.any_broker import AnyBroker
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.produce import (
    PartitionProduceData,
    ProduceRequest,
    ProduceResponse,
    TopicProduceData,
)
from protocol.records.builder import build_batch
from protocol.records.record import Record

ALL_REPLICAS = -1
TIMEOUT_MS = 8000  # below the time that a broker waits for another

Placed = tuple[int | None, Record]  # with the partition that was asked for, if one was
Written = tuple[int, int | KafkaError]  # a record's partition, and its offset


async def write(
    brokers: AnyBroker, workers: Workers, topic: Topic, records: Sequence[Placed]
) -> list[Written]:
    """The records of one partition are written as one batch: all of them, or none."""
    indexes, batches = await workers.run(partial(_batches, records, len(topic.partitions)))
    sends = (_send(brokers, topic, index, batch) for index, batch in batches.items())
    following = dict(zip(batches, await asyncio.gather(*sends), strict=True))
    written: list[Written] = []
    for index in indexes:
        written.append((index, offset := following[index]))
        if isinstance(offset, int):
            following[index] = offset + 1
    return written


def _batches(records: Sequence[Placed], count: int) -> tuple[list[int], dict[int, bytearray]]:
    from aiokafka.partitioner import murmur2  # it takes memory that only a writer should pay for

    indexes, by_index = [], defaultdict[int, list[Record]](list)
    for_no_key = random.randrange(count)
    for index, record in records:
        if index is None:  # as the Java producer chooses
            index = for_no_key if record.key is None else (murmur2(record.key) & 0x7FFFFFFF) % count
        indexes.append(index)
        by_index[index].append(record)
    return indexes, {index: build_batch(each) for index, each in by_index.items()}


async def _send(brokers: AnyBroker, topic: Topic, index: int, batch: bytearray) -> int | KafkaError:
    data = [PartitionProduceData(index, memoryview(batch))]
    request = ProduceRequest(
        None, ALL_REPLICAS, TIMEOUT_MS, [TopicProduceData(name=topic.name, partition_data=data)]
    )
    try:
        response = await brokers.ask(topic.partitions[index].leader, request, ProduceResponse)
    except KafkaError as error:
        return error
    result = response.responses[0].partition_responses[0]
    if not result.error_code:
        return result.base_offset
    faults = [each.batch_index_error_message for each in result.record_errors]
    return KafkaError(ErrorCode(result.error_code), faults[0] if faults else result.error_message)
