"""Publishes how far this broker's replicas have come, and heeds what the others publish."""

import asyncio
from contextlib import suppress

from broker.metadata.image import Image
from broker.metadata.leadership import Position
from broker.metadata.reports import CLEANED, POSITIONS, Positions, label
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.metadata.topics import NO_LEADER, TOPICS
from broker.replicas.manager import Partitions
from broker.replicas.partition import Partition
from broker.runtime.workers import wait_at_most
from protocol.errors import KafkaError

PAUSE_SECONDS = 1.0


class Reporter:
    def __init__(self, metadata: Metadata, partitions: Partitions, incarnation: int) -> None:
        self._metadata, self._partitions = metadata, partitions
        self._node_id: int = metadata.image.config.settings.node_id
        self._incarnation = incarnation
        self._topics_changed = asyncio.Event()
        self._metadata.listeners.append(self._on_image)
        self._limit_forgetting(self._metadata.image)

    async def run(self) -> None:
        while True:
            await wait_at_most(PAUSE_SECONDS, self._topics_changed.wait())
            self._topics_changed.clear()
            with suppress(KafkaError):
                await self.report()

    async def report(self) -> None:
        await self._metadata.change(self._reports)

    def _reports(self, image: Image) -> Changes:
        positions, cleaned = {}, {}
        for partition in self._partitions.all():
            log, state = partition.log, partition.state
            if state.leader == NO_LEADER and partition.online and not partition.cutting:
                end_offset = (
                    log.end_offset if partition.missing_from is None else partition.missing_from
                )
                position = Position(log.epochs.epoch_at(end_offset - 1), end_offset)
                positions[label(partition.topic_id, partition.index)] = state.leader_epoch, position
            if log.cleaner_offset and len(state.replicas) > 1:
                cleaned[label(partition.topic_id, partition.index)] = log.cleaner_offset
        report = Positions(self._incarnation, positions)
        changes = (
            POSITIONS.put(self._node_id, report) if positions else POSITIONS.delete(self._node_id)
        )
        return changes | CLEANED.put(self._node_id, cleaned)

    def _on_image(self, previous: Image, image: Image) -> None:
        topics_changed = image.differs(previous, TOPICS)
        if topics_changed:
            self._topics_changed.set()
        if (
            topics_changed
            or image.differs(previous, CLEANED)
            or image.config is not previous.config
        ):
            self._limit_forgetting(image)

    def _limit_forgetting(self, image: Image) -> None:
        for partition in self._partitions.all():
            if partition.log.config.compact and len(partition.state.replicas) > 1:
                partition.safe_to_forget_below = self._cleaned_elsewhere(image, partition)

    def _cleaned_elsewhere(self, image: Image, partition: Partition) -> int:
        """A replica that missed a tombstone would keep the deleted value for ever."""
        name, reports = label(partition.topic_id, partition.index), image.rows(CLEANED)
        others = (replica for replica in partition.state.replicas if replica != self._node_id)
        return min(reports.get(str(replica), {}).get(name, 0) for replica in others)
