"""Where groups stand in their partitions, as one pass of retention needs to know it."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Protocol

from broker.replicas.partition import Partition
from protocol.errors import KafkaError
from protocol.topic_partition import TopicPartition

ANSWER_SECONDS = 5

Offsets = Mapping[TopicPartition, int]  # the first that a group has yet to finish


class PositionSource(Protocol):
    """Answers for the whole cluster, or raises KafkaError."""

    async def offsets_of(self, group_id: str) -> Offsets: ...

    async def active_groups(self) -> list[str]:
        """Those with members, on the brokers that answer."""


class NoPosition(Enum):
    UNCOMMITTED = auto()
    UNKNOWN = auto()


class GroupPositions:
    """Asks about each group once, so make a new one for each pass."""

    def __init__(self, source: PositionSource | None) -> None:
        self._source = source
        self._offsets: dict[str, Offsets | None] = {}
        self._active: list[str] | None = None

    async def learn(self, group_ids: Iterable[str]) -> None:
        if self._source and (new := set(group_ids) - self._offsets.keys()):
            await asyncio.gather(*(self._learn(self._source, each) for each in new))

    async def learn_active(self) -> list[str]:
        if self._active is None:
            self._active = []
            if self._source:
                with suppress(KafkaError, TimeoutError):
                    self._active = await asyncio.wait_for(
                        self._source.active_groups(), ANSWER_SECONDS
                    )
            await self.learn(self._active)
        return self._active

    def in_partition(
        self, partition: Partition, group_ids: Iterable[str]
    ) -> dict[str, int | NoPosition]:
        return {each: self._position(each, partition.key) for each in group_ids}

    def slowest(self, partition: Partition, group_ids: Iterable[str]) -> int:
        """Below it, the records are committed and all these groups have finished them."""
        positions = self.in_partition(partition, group_ids).values()
        known = (0 if isinstance(each, NoPosition) else each for each in positions)
        return min([partition.log.high_watermark, *known])

    def _position(self, group_id: str, key: TopicPartition) -> int | NoPosition:
        offsets = self._offsets.get(group_id)
        return NoPosition.UNKNOWN if offsets is None else offsets.get(key, NoPosition.UNCOMMITTED)

    async def _learn(self, source: PositionSource, group_id: str) -> None:
        self._offsets[group_id] = None
        with suppress(KafkaError, TimeoutError):
            asked = source.offsets_of(group_id)
            self._offsets[group_id] = await asyncio.wait_for(asked, ANSWER_SECONDS)
