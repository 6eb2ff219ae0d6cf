"""Keeps a state machine loaded for each partition of an internal topic that this broker leads."""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from typing import Generic, TypeVar

import structlog

from broker.coordinators.runtime.machine import StateMachine
from broker.coordinators.runtime.shard import Shard
from broker.metadata.cleanup_pause import pause_in
from broker.metadata.image import Image
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError

log = structlog.get_logger()

M = TypeVar("M", bound=StateMachine)


class Coordinator(Generic[M]):
    def __init__(self, services: Services, topic: str, make_machine: Callable[[int], M]) -> None:
        """`make_machine` is given the index of the partition."""
        self.services = services
        self.topic = topic
        self._make_machine = make_machine
        self._shards: dict[int, Shard[M]] = {}
        self._loading: dict[int, asyncio.Task[None]] = {}
        services.metadata.listeners.append(self._follow_leadership)

    async def start(self) -> None:
        """Load whatever is stored, so that its timeouts run before any client asks."""
        await self.shards()

    def close(self) -> None:
        for shard in self._shards.values():
            shard.close()

    async def partition_for(self, key: str) -> int:
        """Creates the internal topic on first use."""
        try:
            topic = await self.services.controller.ensure_topic(self.topic)
        except KafkaError as error:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, error.message) from error
        return _java_hash(key) % len(topic.partitions)

    async def leader_for(self, key: str) -> int:
        index = await self.partition_for(key)
        return self.services.metadata.image.topics[self.topic].partitions[index].leader

    async def shard_for(self, key: str) -> Shard[M]:
        """Waits for a shard that is loading, where Kafka would send the client into back-off."""
        topic = self.services.metadata.image.topics.get(self.topic)
        shard = self._shards.get(_java_hash(key) % len(topic.partitions)) if topic else None
        if shard and not shard.deposed:
            return shard
        return await self._shard(await self.partition_for(key))

    async def shards(self) -> list[Shard[M]]:
        """Every shard that may hold something."""
        shards = []
        for partition in self.services.partitions.of_topic(self.topic):
            if partition.leading and (partition.index in self._shards or partition.log.end_offset):
                try:
                    shards.append(await self._shard(partition.index))
                except KafkaError:
                    continue  # its keys' own requests report that
        return shards

    async def sweep(self) -> None:
        """Remove whatever has outlived its retention."""
        if pause_in(self.services.metadata.image):
            return
        for shard in await self.shards():
            try:
                shard.write_each(shard.machine.sweep(shard.now()))
            except KafkaError as error:
                log.warning("expiry put off", partition=shard.partition.name, cause=str(error))

    async def _shard(self, index: int) -> Shard[M]:
        if index in self._shards and self._shards[index].deposed:  # while its log was repaired
            self._shards.pop(index).close()
        if index not in self._shards:
            if index not in self._loading:
                partition = self.services.partitions.get(self.topic, index)
                if partition is None or not partition.leading:
                    raise KafkaError(ErrorCode.NOT_COORDINATOR)
                self._loading[index] = self.services.workers.spawn(self._load(partition))
            await asyncio.wait([self._loading[index]])
            if index not in self._shards:
                raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        return self._shards[index]

    async def _load(self, partition: Partition) -> None:
        services, index = self.services, partition.index
        try:
            shard = Shard(self._make_machine(index), partition, services.clock, services.workers)
            await shard.load()
            self._shards[index] = shard
        except (KafkaError, OSError) as error:
            log.warning("coordinator not loaded", partition=partition.name, cause=str(error))
            if partition.log.damaged_segments:
                partition.on_damage()
        finally:
            del self._loading[index]

    def _follow_leadership(self, previous: Image, image: Image) -> None:
        for index, shard in list(self._shards.items()):
            if shard.deposed:
                self._shards.pop(index).close()
        if image.topics.get(self.topic) is not previous.topics.get(self.topic):
            self.services.workers.spawn(self.start())


@lru_cache(maxsize=1024)
def _java_hash(key: str) -> int:
    """The absolute value of Java's String.hashCode, as Kafka takes it."""
    value = 0
    units = key.encode("utf-16-be", "surrogatepass")
    for high, low in zip(units[::2], units[1::2], strict=True):
        value = (31 * value + (high << 8 | low)) & 0xFFFFFFFF
    return (-value if value >> 31 else value) & 0x7FFFFFFF
