"""Counts the records that retention deletes before an active group has read them."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import structlog

from broker.cleanup.group_positions import GroupPositions
from broker.metadata.topics import INTERNAL_TOPICS
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.errors import KafkaError
from storage.cleanup.unread import count_records

logger = structlog.get_logger()


class UnreadRecords:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._counts = defaultdict[bytes, Counter[str]](Counter)  # by topic id and group

    def counts(self) -> dict[str, dict[str, int]]:
        topics = self._services.metadata.image.topics_by_id
        for gone in self._counts.keys() - topics.keys():
            del self._counts[gone]
        return {topics[topic_id].name: dict(each) for topic_id, each in self._counts.items()}

    @asynccontextmanager
    async def counting(
        self, partition: Partition, positions: GroupPositions
    ) -> AsyncIterator[None]:
        """Surrounds a rise of the log start. In a cluster, the leader counts."""
        log = partition.log
        # Asked first, because a group that finds its records gone moves on.
        counts_here = partition.leading and partition.topic not in INTERNAL_TOPICS
        active = await positions.learn_active() if counts_here else []
        firsts = {
            group: max(position, log.start_offset)
            for group, position in positions.in_partition(partition, active).items()
            if isinstance(position, int)
        }
        segments = log.snapshot(min(firsts.values())) if firsts else []
        yield
        if not (behind := {g: first for g, first in firsts.items() if first < log.start_offset}):
            return
        count = partial(count_records, segments, set(behind.values()), log.start_offset)
        # Where the bytes are damaged or in the bucket, their offsets have to do.
        counts = {first: log.start_offset - first for first in behind.values()}
        if not any(each.is_tiered for each in segments):
            with suppress(OSError, KafkaError):
                counts = await self._services.workers.run(count)
        for group, first in behind.items():
            if counts[first]:
                self._counts[partition.topic_id][group] += counts[first]
                logger.warning(
                    "unread records deleted",
                    partition=partition.name,
                    group=group,
                    records=counts[first],
                    first_offset=first,
                    start_offset=log.start_offset,
                )
