"""Takes segments off the disk once a point has confirmed their copies."""

import asyncio
import heapq
from collections.abc import Iterator
from functools import partial

import structlog

from broker.bucket.backup import Backup
from broker.cleanup.expiry import PARTITIONS_A_TURN
from broker.cleanup.removals import Removals
from broker.metadata.cleanup_pause import pause_in
from broker.metadata.topics import INTERNAL_TOPICS
from broker.replicas.partition import Partition
from broker.runtime.periodic import PeriodicJob
from storage.fs.folder import Removal
from storage.log.log import Log
from storage.log.rolling import RollReason
from storage.log.summary import largest_time_of
from storage.remote.errors import BucketError
from storage.remote.history import History
from storage.remote.pieces import PIECE_BYTES, SegmentCopy
from storage.remote.tiered import TieredSegment
from storage.segment.segment import Segment

logger = structlog.get_logger()

LOOK_MS = 1000
BUDGET = "cordwood.disk.budget.bytes"

Due = dict[Segment, str]  # with the setting that says so


class Tiering:
    def __init__(self, backup: Backup, removals: Removals) -> None:
        self._backup, self._removals = backup, removals
        self._services, self._partitions = backup.services, backup.services.partitions
        self._check_ms: int = backup.settings.log_retention_check_interval_ms
        self._job = PeriodicJob("tiering", self.move_due, self._pause_ms)

    def start(self) -> None:
        self._backup.on_saved.append(self._job.wake)
        self._services.workers.spawn(self._job.run())

    def has_copy(self, segment: Segment) -> bool:
        """Whether all of it is in the bucket."""
        return segment.is_tiered or self._confirmed(segment) is not None

    async def move_due(self) -> None:
        due: dict[Partition, Due] = {}
        for count, partition in enumerate(self._partitions.all(), 1):
            if not count % PARTITIONS_A_TURN:
                await asyncio.sleep(0)
            if _is_tiered(partition):
                due[partition] = self._past_local_retention(partition)
            elif partition.log.config.drops_tiered:
                self._drop_tiered(partition)
        self._add_for_budget(due)
        for partition, segments in due.items():
            if segments and not partition.maintenance.locked():
                async with partition.maintenance:
                    for segment, reason in segments.items():
                        await self._move(partition, segment, reason)

    async def make_room(self, partition: Partition, segment: Segment) -> None:
        """For a segment that the cleaner has just written, from a history that may not fit here.

        The caller holds the partition's maintenance lock. Raises BucketError.
        """
        log, budget = partition.log, self._budget
        is_short = partition.volume.free_bytes() < 2 * (log.size - log.local_size)
        if log.has_tiered and segment.size and (is_short or 0 <= budget < self._local_bytes()):
            point = asyncio.ensure_future(self._backup.next_point())
            try:
                while not self.has_copy(segment):
                    await asyncio.wait([point], timeout=LOOK_MS / 1000)
                    if self._backup.status.is_failing or self._backup.bucket.is_closed:
                        raise BucketError("the bucket takes no segments, and the disk lacks room")
                    if point.done():
                        break
            finally:
                point.cancel()
            await self._move(partition, segment, "rewritten")

    async def follow_moves(self, history: History) -> None:
        """Points the `.remote` files at the packs that the last point has their pieces in."""
        for partition in self._partitions.all():
            log = partition.log
            if log.config.tiered or log.has_tiered:
                async with partition.maintenance:
                    had = history.state.logs.get(log.id)
                    for segment in list(log.segments):
                        if had and partition.online and isinstance(segment, TieredSegment):
                            await self._follow(segment, had.segments.get(segment.base_offset))

    async def _follow(self, segment: TieredSegment, copy: SegmentCopy | None) -> None:
        if copy and copy != segment.file.copy and copy.has_batches_of(segment.file.copy):
            await self._services.workers.run(partial(segment.file.save, copy))

    @property
    def _budget(self) -> int:
        return self._services.metadata.image.config.settings.cordwood_disk_budget_bytes

    def _pause_ms(self) -> int:
        """Adding up the sizes should cost little, however many logs there are."""
        if self._budget < 0:
            return self._check_ms
        return min(self._check_ms, max(LOOK_MS, len(list(self._partitions.all()))))

    def _local_bytes(self) -> int:
        return sum(each.log.local_size for each in self._partitions.all())

    def _confirmed(self, segment: Segment) -> SegmentCopy | None:
        history = self._backup.history
        copy = history.confirmed.get(segment.file) if history else None
        return copy if copy and 0 < copy.size == segment.size else None

    def _past_local_retention(self, partition: Partition) -> Due:
        log, due, now_ms = partition.log, Due(), self._services.clock.now_ms()
        config, after = log.config, log.local_size
        for segment in _local(log):
            after -= segment.size
            age_ms = now_ms - largest_time_of(segment, log.timeline)[0]
            if segment is log.segments[-1]:
                # No sooner than retention would, or a slow topic would get a segment each point.
                if config.local_retention_ms >= 0 and age_ms > max(
                    config.local_retention_ms, self._check_ms
                ):
                    due[segment] = "local.retention.ms"
            elif 0 <= config.local_retention_bytes <= after:
                due[segment] = "local.retention.bytes"
            elif 0 <= config.local_retention_ms < age_ms:
                due[segment] = "local.retention.ms"
            else:
                break
        return due

    def _add_for_budget(self, due: dict[Partition, Due]) -> None:
        """The oldest closed segments first, and then active ones that are worth a roll."""
        if self._budget < 0:
            return
        excess = self._local_bytes() - self._budget
        excess -= sum(segment.size for segments in due.values() for segment in segments)
        queues = [
            [
                (each is log.segments[-1], largest_time_of(each, log.timeline)[0], partition, each)
                for each in _local(log)
                if each not in segments
            ]
            for partition, segments in (due.items() if excess > 0 else ())
            for log in [partition.log]
        ]
        for is_active, _, partition, segment in heapq.merge(*queues, key=lambda at: at[:2]):
            if excess > 0 and not (is_active and segment.size < PIECE_BYTES):
                due[partition][segment] = BUDGET
                excess -= segment.size
                if not self.has_copy(segment):
                    self._backup.hurry()

    def _drop_tiered(self, partition: Partition) -> None:
        """Retention deletes what lies below the start."""
        log = partition.log
        if partition.online and not partition.cutting and log.has_tiered:
            is_paused = pause_in(self._services.metadata.image)
            offset = min(log.local_start_offset, log.high_watermark)
            if not is_paused and log.raise_start_offset(offset):
                partition.announce()

    async def _move(self, partition: Partition, segment: Segment, reason: str) -> None:
        """Unless its copy is not confirmed yet. The caller holds the maintenance lock."""
        log, workers = partition.log, self._services.workers
        if not _is_tiered(partition) or segment not in log.segments:
            return
        if segment is log.segments[-1]:
            partition.roll(RollReason.RETENTION)
        end_offset = log.segments[log.segments.index(segment) + 1].base_offset
        if not (copy := self._confirmed(segment)) or end_offset > log.high_watermark:
            return
        if log.durability.indexed_point < end_offset:
            await partition.flush()
        await partition.journal.release(log.id, end_offset)
        tiered = TieredSegment(log.folder, copy)
        tiered.txn_index = segment.txn_index
        try:  # it counts only once the `.log` is gone
            save = partial(workers.sync, partial(tiered.file.save, copy))
            await partition.volume.using_reserve(save)
        except OSError as error:
            raise partition.storage_error(error) from error
        if not partition.online:  # a start finds both files, and keeps the `.log`
            return
        log.segments[log.segments.index(segment)] = tiered
        try:
            files = await workers.run(partial(tiered.retire, segment))
        except OSError as error:
            partition.fail(error)
            raise
        self._removals.add(partition, Removal(files, 0), segment.size)
        await self._removals.unlink_unless_held(partition)
        facts = {"first_offset": segment.base_offset, "bytes": segment.size, "reason": reason}
        logger.info("segment tiered", partition=partition.name, **facts)


def _is_tiered(partition: Partition) -> bool:
    is_usable = partition.online and not partition.cutting
    return partition.log.config.tiered and is_usable and partition.topic not in INTERNAL_TOPICS


def _local(log: Log) -> Iterator[Segment]:
    return (each for each in log.segments if each.size and not each.is_tiered)
