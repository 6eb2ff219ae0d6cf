"""A leader's care of its in-sync sets: followers that fall behind leave, and return later."""

import asyncio
from time import monotonic

import structlog

from broker.cleanup.erasing import owes_erase
from broker.metadata import leadership
from broker.metadata.brokers import REGISTRATIONS
from broker.metadata.leadership import Conditions
from broker.metadata.partition_updates import update_partitions
from broker.metadata.service import Metadata
from broker.metadata.topics import PartitionState, Topic
from broker.replicas.manager import Partitions
from broker.replicas.partition import Partition
from broker.runtime.workers import wait_at_most
from protocol.errors import KafkaError

log = structlog.get_logger()

CHECKS_PER_LAG_LIMIT = 4
LONGEST_PAUSE_SECONDS = 1.0
RETRY_SECONDS = 0.2


class InSyncSets:
    def __init__(self, metadata: Metadata, partitions: Partitions) -> None:
        self._metadata, self._partitions = metadata, partitions
        self._node_id = metadata.image.config.settings.node_id
        self._due: set[str] = set()  # topics
        self._wanted = asyncio.Event()
        partitions.on_caught_up = self._consider

    async def run(self) -> None:
        checked_at = monotonic()
        while True:
            pause = min(self._patience / CHECKS_PER_LAG_LIMIT, LONGEST_PAUSE_SECONDS)
            await wait_at_most(pause, self._wanted.wait())
            self._wanted.clear()
            if monotonic() - checked_at >= pause:
                checked_at = monotonic()
                for partition in self._partitions.all():
                    if partition.followers or not partition.online:
                        self._consider(partition)
                if self._partitions.incomplete:
                    self._due.update(self._metadata.image.topics)
            topics, self._due = self._due, set()
            # A follower may join only as the process whose fetches we saw.
            registrations = [REGISTRATIONS.key(each) for each in self._metadata.image.members]
            try:
                await update_partitions(self._metadata, topics, self._decide, registrations)
            except KafkaError:
                await asyncio.sleep(RETRY_SECONDS)

    @property
    def _patience(self) -> float:
        return self._metadata.image.config.settings.replica_lag_time_max_ms / 1000

    def _consider(self, partition: Partition) -> None:
        if partition.topic not in self._due and self._wants_change(partition):
            self._due.add(partition.topic)
            self._wanted.set()

    def _wants_change(self, partition: Partition) -> bool:
        state, followers = partition.state, partition.followers
        if not partition.online:
            return self._node_id in (*state.in_sync, *state.eligible)
        if followers is None:
            return False
        # Lowering min.insync.replicas can leave these behind, and they hold the watermark back.
        outdated = (state.eligible or state.suspect) and len(state.in_sync) >= partition.min_in_sync
        return bool(any(self._changes(partition)) or outdated or followers.has_proposal)

    def _changes(self, partition: Partition) -> tuple[set[int], set[int]]:
        """Who joins, and who leaves."""
        followers, image = partition.followers, self._metadata.image
        if followers is None:
            return set(), set()
        late = followers.lagging(partition.log.end_offset, monotonic(), self._patience)
        joining = {
            replica
            for replica, progress in followers.progress.items()
            if followers.may_join(replica, partition.log.high_watermark)
            and replica not in late
            and (broker := image.brokers.get(replica))
            and (broker.incarnation, broker.leaving) == (progress.incarnation, False)
            and not owes_erase(image, partition, replica)
        }
        return joining, late.intersection(partition.state.in_sync)

    def _decide(self, topic: Topic, index: int, conditions: Conditions) -> PartitionState:
        state, partition = topic.partitions[index], self._partitions.get(topic.name, index)
        if partition is None:  # not ours, or it could not be opened
            if self._node_id in (*state.in_sync, *state.eligible) and self._partitions.incomplete:
                return leadership.distrust(state, self._node_id, conditions, emptied=False)
            return state
        if partition.state != state or not self._wants_change(partition):
            return state
        if partition.followers is None:  # it is offline, so another replica should lead
            return leadership.distrust(state, self._node_id, conditions, emptied=False)
        joining, lagging = self._changes(partition)
        partition.followers.propose(joining)
        if lagging:
            log.warning("replicas out of sync", partition=partition.name, replicas=sorted(lagging))
        return leadership.with_followers(state, joining, lagging, conditions.min_in_sync)
