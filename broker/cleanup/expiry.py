"""Carries out retention, and the disk budget."""

import asyncio
from collections import Counter
from functools import partial
from itertools import groupby
from weakref import WeakKeyDictionary

import structlog

from broker.cleanup.followed_groups import FollowedGroups
from broker.cleanup.group_positions import GroupPositions
from broker.cleanup.outcomes import Outcome
from broker.cleanup.removals import Removals
from broker.cleanup.unread import UnreadRecords
from broker.metadata.cleanup_pause import pause_in
from broker.replicas.partition import Partition
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.services import Services
from protocol.errors import KafkaError
from storage.cleanup.retention import (
    Frontier,
    Retirement,
    budget_order,
    budgeted_size,
    find_frontier,
    gives_way,
    may_expire,
    plan_budget,
    plan_retention,
)
from storage.log.rolling import RollReason
from storage.segment.seek import slot_of

logger = structlog.get_logger()

BUDGET = "cordwood.disk.budget.bytes"
PARTITIONS_A_TURN = 200


class Expiry:
    def __init__(self, services: Services, removals: Removals, reclaimed: Counter[str]) -> None:
        self._services, self._clock = services, services.clock
        self._removals, self._reclaimed = removals, reclaimed
        self._frontiers: WeakKeyDictionary[Partition, Frontier] = WeakKeyDictionary()
        self._complaints = RateLimitedLog()
        self._budget_is_met = True
        self.followed = FollowedGroups(services)
        self.unread = UnreadRecords(services)
        self.held_bytes: WeakKeyDictionary[Partition, int] = WeakKeyDictionary()
        self.stopping = False

    @property
    def paused(self) -> bool:
        return pause_in(self._services.metadata.image) is not None

    async def check_all(self, *, patient: bool = False) -> None:
        """Unless `patient`, passes over a partition that is busy: its cleaning ends in a check."""
        moved, positions = False, self.followed.positions()
        for count, partition in enumerate(self._services.partitions.all(), 1):
            if not count % PARTITIONS_A_TURN:
                await asyncio.sleep(0)
            if self.stopping or self.paused:
                return
            if partition.online and (patient or not partition.maintenance.locked()):
                start_offset = partition.log.start_offset
                async with partition.maintenance:
                    await self.try_expire(partition, positions)
                moved |= partition.log.start_offset != start_offset
        if moved:
            await self._services.partitions.checkpoint()
        await self.followed.save()

    async def try_expire(
        self, partition: Partition, positions: GroupPositions | None = None
    ) -> None:
        try:
            await self.expire(partition, positions or self.followed.positions())
        except (OSError, KafkaError, ValueError) as error:
            if partition.online:
                self._complaints.warning(
                    "retention failed", partition=partition.name, cause=str(error)
                )

    async def expire(self, partition: Partition, positions: GroupPositions) -> Outcome:
        """The caller holds the partition's maintenance lock."""
        log, outcome = partition.log, Outcome(partition=partition.index)
        await positions.learn(log.config.retention_groups)
        if self.paused:
            return outcome
        self.held_bytes.pop(partition, None)
        if partition.online and may_expire(log, self._clock.now_ms()):
            summary = self.followed.summary(partition, positions)
            plan = plan_retention(summary, log.config, self._clock.now_ms())
            self.held_bytes[partition] = plan.held_bytes
            if expired := plan.expired:
                reasons = {each.segment.base_offset: str(each.reason) for each in expired}
                offset = expired[-1].segment.end_offset
                async with self.unread.counting(partition, positions):
                    await self._delete_below(partition, offset, reasons, outcome)
                self._reclaimed["retention"] += outcome.freed_bytes
        if partition.online and log.config.cleanup_on_time:
            await self._hide_expired_records(partition, positions)
        return outcome

    async def keep_budget(self) -> None:
        budget = self._services.metadata.image.config.settings.cordwood_disk_budget_bytes
        if budget < 0 or self.paused:
            return
        partitions = list(self._services.partitions.all())
        excess = sum(budgeted_size(partition.log) for partition in partitions) - budget
        if excess <= 0:
            self._budget_is_met = True
            return
        positions = self.followed.positions()
        await positions.learn(group for p in partitions for group in p.log.config.retention_groups)
        logs = {
            each: self.followed.summary(each, positions)
            for each in partitions
            if each.online and each.log.size and gives_way(each.log, each.log.config)
        }
        # A log that is being rewritten cannot give way, so the others must.
        starts = plan_budget({p: s for p, s in logs.items() if not p.maintenance.locked()}, excess)
        can_free = next(budget_order(logs), None) is not None
        if not can_free and self._budget_is_met:
            logger.warning("disk budget cannot be met", budget_bytes=budget, excess_bytes=excess)
        self._budget_is_met = can_free
        for partition, offset in starts.items():
            if not (self.stopping or self.paused or partition.maintenance.locked()):
                async with partition.maintenance, self.unread.counting(partition, positions):
                    await self._give_up(partition, offset)

    async def _give_up(self, partition: Partition, offset: int) -> None:
        outcome = Outcome(partition=partition.index)
        reasons = {segment.base_offset: BUDGET for segment in partition.log.segments}
        try:
            await self._delete_below(partition, offset, reasons, outcome)
            await self._removals.unlink_unless_held(partition)
        except (OSError, KafkaError) as error:
            self._complaints.warning("retention failed", partition=partition.name, cause=str(error))
        self._reclaimed["budget"] += outcome.freed_bytes

    async def _delete_below(
        self, partition: Partition, offset: int, reasons: dict[int, str], outcome: Outcome
    ) -> None:
        log = partition.log
        if offset > log.segments[-1].base_offset:
            partition.roll(RollReason.RETENTION)
        if log.durability.indexed_point < offset:
            await partition.flush()
        await partition.journal.release(log.id, offset)
        count = slot_of(log.segments, offset)
        if self.paused or not (count and partition.online):
            return
        job = Retirement(log, count)
        partition.announce()
        try:
            removal = await self._services.workers.run(job.run)
        except OSError as error:
            partition.fail(error)
            raise
        outcome.segments = count
        outcome.freed_bytes = sum(segment.size for segment in job.segments)
        local_bytes = sum(segment.size for segment in job.segments if not segment.is_tiered)
        self._removals.add(partition, removal, local_bytes)
        for reason, run in groupby(job.segments, key=lambda each: reasons[each.base_offset]):
            segments = list(run)
            logger.info(
                "segments deleted",
                partition=partition.name,
                reason=reason,
                segments=len(segments),
                first_offset=segments[0].base_offset,
                bytes=sum(segment.size for segment in segments),
                start_offset=log.start_offset,
                remaining_bytes=log.size,
            )

    async def _hide_expired_records(self, partition: Partition, positions: GroupPositions) -> None:
        log = partition.log
        if not log.config.delete or log.config.retention_ms < 0:
            return
        start, oldest_ms = log.start_offset, self._clock.now_ms() - log.config.retention_ms
        known = self._frontiers.get(partition)
        bound = positions.slowest(partition, log.config.retention_groups)
        if start >= bound or (known and known.holds(start, oldest_ms)):
            return
        search = partial(find_frontier, log.snapshot(start), log.timeline, start, bound, oldest_ms)
        frontier = self._frontiers[partition] = await self._services.workers.read(
            search, tiered=log.has_tiered
        )
        if frontier.start_offset > start:
            async with self.unread.counting(partition, positions):
                self._raise_start(partition, frontier.start_offset)

    def _raise_start(self, partition: Partition, offset: int) -> None:
        log, start = partition.log, partition.log.start_offset
        if partition.online and not self.paused and log.raise_start_offset(offset):
            partition.announce()
            logger.info(
                "records expired",
                partition=partition.name,
                reason="retention.ms",
                first_offset=start,
                start_offset=log.start_offset,
            )
