"""Calls other brokers, reads a partition that is led here, and appends to one led anywhere."""

import asyncio
from collections import defaultdict
from functools import partial

from broker.client.connection import AskPeer, R, Unreachable
from broker.metadata.topics import Topic
from broker.replicas.partition import Partition, disk_full
from broker.services import Services
from protocol.codec import Request
from protocol.errors import ErrorCode, KafkaError, raise_if
from protocol.messages import produce
from protocol.records.compression import Buffer
from storage.log.lookup import Found, find_time
from storage.log.validation import validate
from storage.segment.segment import DamagedSegment, Job

CALLS_PER_BROKER = 8  # each takes a connection
REPLICATION_SECONDS = 5.0
READ_BYTES = 256 << 10


class Leaders:
    """Every failure is a KafkaError."""

    def __init__(self, services: Services, ask_peer: AskPeer | None) -> None:
        self._services = services
        self._ask_peer = ask_peer
        self._turns = defaultdict[int, asyncio.Semaphore](
            lambda: asyncio.Semaphore(CALLS_PER_BROKER)
        )

    def is_local(self, node_id: int) -> bool:
        return self._ask_peer is None or node_id == self._services.partitions.node_id

    async def ask(self, node_id: int, request: Request, kind: type[R]) -> R:
        assert self._ask_peer is not None
        try:
            async with self._turns[node_id]:
                return await self._ask_peer(node_id, request, kind)
        except Unreachable as error:
            raise KafkaError(ErrorCode.BROKER_NOT_AVAILABLE, str(error)) from error

    async def append(self, topic: Topic, index: int, batch: bytearray) -> None:
        """As a producer with acks=all would."""
        services, leader = self._services, topic.partitions[index].leader
        if not self.is_local(leader):
            data = [produce.PartitionProduceData(index, memoryview(batch))]
            request = produce.ProduceRequest(
                acks=-1,
                timeout_ms=int(REPLICATION_SECONDS * 1000),
                topic_data=[produce.TopicProduceData(topic.name, data)],
            )
            reply = await self.ask(leader, request, produce.ProduceResponse)
            result = reply.responses[0].partition_responses[0]
            raise_if(result.error_code, result.error_message)
            return
        partition = services.partitions.lead(topic.name, index)
        if partition.volume.full:
            raise disk_full()
        validate(memoryview(batch), partition.log.config, services.clock.real_ms())
        partition.append_own(batch)
        await partition.committed(partition.log.end_offset, REPLICATION_SECONDS)

    async def read(self, partition: Partition, offset: int) -> Buffer:
        """Some batches, from the one that holds `offset`. Nothing, if none is left."""
        log = partition.log
        on_thread = partial(self._services.workers.read, tiered=log.has_tiered)
        try:
            while True:
                checks: list[Job] = []
                found = log.read(offset, READ_BYTES, log.high_watermark, checks=checks)
                if not checks:
                    return await on_thread(found.read) if found else b""
                await on_thread(checks[0])
        except (OSError, DamagedSegment) as error:
            raise read_failure(partition, error) from error

    async def find_time(self, partition: Partition, timestamp: int, start: int = 0) -> Found:
        """The first committed record from `start` on that is not older."""
        log = partition.log
        on_thread = partial(self._services.workers.read, tiered=log.has_tiered)
        try:
            return await find_time(log, timestamp, log.high_watermark, on_thread, start)
        except (OSError, DamagedSegment) as error:
            raise read_failure(partition, error) from error


def read_failure(partition: Partition, error: OSError | KafkaError) -> KafkaError:
    """Acts on it, and returns an error after which clients try again."""
    if isinstance(error, OSError):
        return partition.storage_error(error)
    if not isinstance(error, DamagedSegment):
        return error
    partition.on_damage()
    return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR)
