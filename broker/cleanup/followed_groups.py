"""Tells retention how far the groups in `cordwood.retention.groups` have come, and since when."""

from contextlib import suppress

from msgspec.structs import replace

from broker.cleanup.group_positions import GroupPositions, NoPosition, PositionSource
from broker.metadata.reports import label
from broker.metadata.table import Table
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.errors import KafkaError
from storage.config import LogConfig
from storage.log.summary import Consumed, LogSummary

# `Consumed.passed_ms`, by node id and then by `label`, so that a restart prolongs no wait.
PASSED = Table("segments-passed", dict[str, dict[int, int]])


class FollowedGroups:
    def __init__(self, services: Services) -> None:
        self.source: PositionSource | None = None
        self._services = services
        self._row = str(services.metadata.image.config.settings.node_id)
        self._passed = dict(services.metadata.image.rows(PASSED).get(self._row, {}))

    def positions(self) -> GroupPositions:
        return GroupPositions(self.source)

    def summary(
        self, partition: Partition, positions: GroupPositions, supposed: LogConfig | None = None
    ) -> LogSummary:
        """A group that `positions` has not learnt of holds everything."""
        summary, config = partition.log.summary(), supposed or partition.log.config
        if not (groups := config.retention_groups):
            return replace(summary, consumed=None)
        offset = positions.slowest(partition, groups)
        name, now_ms = label(partition.topic_id, partition.index), self._services.clock.now_ms()
        before = self._passed.get(name, {})
        ends = (each.end_offset for each in summary.segments if each.size)
        passed = {end: before.get(end, now_ms) for end in ends if end <= offset}
        is_known = NoPosition.UNKNOWN not in positions.in_partition(partition, groups).values()
        if is_known and not supposed:
            self._passed[name] = passed
        return replace(summary, consumed=Consumed(offset, passed))

    async def note_all(self) -> None:
        positions = self.positions()
        for partition in self._timed():
            await positions.learn(partition.log.config.retention_groups)
            if partition.online:
                self.summary(partition, positions)

    async def save(self) -> None:
        """If that fails, the next check tries again."""
        metadata = self._services.metadata
        stored = metadata.image.rows(PASSED).get(self._row, {})
        if not (self._passed or stored):
            return
        names = (label(each.topic_id, each.index) for each in self._timed())
        row = self._passed = {name: self._passed[name] for name in names if self._passed.get(name)}
        if row != stored:
            changes = PASSED.put(self._row, row) if row else PASSED.delete(self._row)
            with suppress(KafkaError):
                await metadata.change(lambda _: changes)

    def _timed(self) -> list[Partition]:
        return [
            each
            for each in self._services.partitions.all()
            if each.log.config.retention_groups and each.log.config.retention_consumed_ms >= 0
        ]
