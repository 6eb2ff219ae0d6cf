"""Chooses the logs to compact, and runs their rounds."""

import asyncio
import errno
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from weakref import WeakKeyDictionary

import structlog
from msgspec import Struct
from msgspec.structs import replace

from broker.cleanup.expiry import PARTITIONS_A_TURN, Expiry
from broker.cleanup.outcomes import Outcome, Tally
from broker.cleanup.rewriter import Rewriter
from broker.config.settings import Settings
from broker.replicas.partition import Partition
from broker.runtime.periodic import PeriodicJob, ShieldedTasks
from broker.services import Services
from protocol.errors import KafkaError
from storage.cleanup.cleaner.horizons import Horizons
from storage.cleanup.cleaner.pace import Interrupted
from storage.cleanup.cleaner.plan import (
    Barrier,
    CleaningPlan,
    Trigger,
    group_segments,
    may_need_cleaning,
    must_roll,
    plan_cleaning,
)
from storage.cleanup.cleaner.round import Buffers, Round
from storage.cleanup.explain.forecast import as_of
from storage.config import LogConfig
from storage.log.rolling import RollReason
from storage.log.summary import Consumed

logger = structlog.get_logger()

MIN_CHUNK_BYTES = 16 * 1024
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1.0, 600.0


class Failure(Struct, frozen=True):
    cause: str
    pause_seconds: float
    retry_at: float  # monotonic


class Compaction:
    def __init__(
        self, services: Services, rewriter: Rewriter, expiry: Expiry, reclaimed: Counter[str]
    ) -> None:
        self._services, self._clock = services, services.clock
        self._rewriter, self._expiry, self._reclaimed = rewriter, expiry, reclaimed
        self._horizons: WeakKeyDictionary[Partition, Horizons] = WeakKeyDictionary()
        self._claimed: set[Partition] = set()  # chosen for a round in the background
        self._under_way: dict[Round, asyncio.Event] = {}  # each is set when its round has ended
        self._running = self._catching_up = 0
        self._vacancy = asyncio.Condition()
        self.background = ShieldedTasks()
        self.job = PeriodicJob(
            "compaction", self._start_due, lambda: self._settings.log_cleaner_backoff_ms
        )
        self.checkpoints = PeriodicJob(
            "cleaner checkpoint", services.partitions.checkpoint, lambda: None
        )
        self.failures: WeakKeyDictionary[Partition, Failure] = WeakKeyDictionary()
        self.cleaning_below: dict[Partition, int] = {}  # how far a round under way may get
        self.dirty_ratios: dict[str, float] = {}
        self.rounds = 0
        self.last_round_ms: int | None = None
        self.last_check_ms: int | None = None

    @property
    def _settings(self) -> Settings:
        return self._services.metadata.image.config.settings

    @property
    def enabled(self) -> bool:
        return bool(self._settings.log_cleaner_enable and self._settings.log_cleaner_threads)

    async def catch_up(self) -> None:
        """Returns when no round is due, other than those that have failed."""
        self._catching_up += 1
        try:
            while await self._start_due() or self._claimed:
                await self.background.wait()
        finally:
            self._catching_up -= 1

    def interrupt_rounds(self) -> None:
        for job in self._under_way:
            job.cancelled = True

    async def rounds_ended(self) -> None:
        """Waits for the rounds that are under way now."""
        for ended in list(self._under_way.values()):
            await ended.wait()

    async def compact(self, partition: Partition, tally: Tally) -> Outcome:
        """Rolls, and cleans all that may be cleaned, whatever the dirty ratio."""
        log, outcome = partition.log, Outcome(partition=partition.index)
        async with self._thread(), partition.maintenance:
            if not partition.online:
                raise partition.refusal()
            partition.roll(RollReason.REQUESTED)
            plan = self._plan(partition)
            target = plan.first_uncleanable
            while plan.segments:
                await self._run(partition, plan, Trigger.REQUESTED, outcome, tally)
                covered_all = plan.first_dirty >= target
                plan = self._plan(partition)
                target = min(target, plan.first_uncleanable)
                # With no tombstone retention, what one round stamps the next can remove.
                if plan.first_dirty >= target and (covered_all or log.config.delete_retention_ms):
                    break
        if plan.barrier != Barrier.ACTIVE:
            outcome.note = f"left alone from offset {plan.first_uncleanable}: {plan.barrier}"
        tally.finish(partition)
        return outcome

    async def rehearse(
        self, partition: Partition, config: LogConfig, consumed: Consumed | None
    ) -> int:
        """How many bytes a round would free now under other settings, after retention."""
        async with self._thread():
            now_ms = self._clock.now_ms()
            log = replace(partition.log.summary(), consumed=consumed)
            plan = plan_cleaning(as_of(log, config, now_ms), config, now_ms)
            sizes = await self._rewriter.on_thread(self._round(partition, plan, config).rehearse)
        return sum(before - after for before, after in sizes)

    async def horizons(self, partition: Partition) -> dict[int, int]:
        """By base offset: when the first of a segment's tombstones may go."""
        horizons = self._horizons.setdefault(partition, Horizons())
        while unread := horizons.unread(partition.log):
            await self._rewriter.on_thread(partial(horizons.learn, unread, self._rewriter.pace))
        return horizons.by_base_offset(partition.log, partition.safe_to_forget_below)

    async def readable_horizons(
        self, partitions: list[Partition]
    ) -> dict[Partition, dict[int, int]]:
        """The same for many logs at once, as far as it is on the disk and sound."""
        known = {each: self._horizons.setdefault(each, Horizons()) for each in partitions}
        unread = [
            (horizons, [segment for segment in horizons.unread(each.log) if not segment.is_tiered])
            for each, horizons in known.items()
        ]

        def learn() -> None:
            for horizons, segments in unread:
                with suppress(OSError, KafkaError, ValueError):
                    horizons.learn(segments, self._rewriter.pace)

        await self._rewriter.on_thread(learn)
        return {
            p: found.by_base_offset(p.log, p.safe_to_forget_below) for p, found in known.items()
        }

    def _plan(self, partition: Partition) -> CleaningPlan:
        log, known = partition.log, self._horizons.get(partition)
        horizons = known.by_base_offset(log, partition.safe_to_forget_below) if known else None
        return plan_cleaning(log.summary(), log.config, self._clock.now_ms(), horizons)

    async def _start_due(self) -> bool:
        """Queues a round for each log that is due one, the dirtiest first."""
        if not self.enabled or self._expiry.paused or self._rewriter.pace.stopping.is_set():
            return False
        ratios, due = {}, []
        for count, partition in enumerate(self._services.partitions.all(), 1):
            if not count % PARTITIONS_A_TURN:
                await asyncio.sleep(0)
            if _is_candidate(partition) and (plan := await self._look_at(partition)):
                if plan.dirty_ratio:
                    ratios[partition.name] = plan.dirty_ratio
                if plan.trigger and self._may_try(partition):
                    due.append((plan.dirty_ratio, partition))
        for partition in [each for each in self.failures if not _is_candidate(each)]:
            del self.failures[partition]
        self.dirty_ratios, self.last_check_ms = ratios, self._clock.real_ms()
        for _, partition in sorted(due, key=lambda entry: -entry[0]):
            if partition not in self._claimed:
                self._claimed.add(partition)
                self.background.start(self._clean_in_background(partition))
        return bool(due)

    def _may_try(self, partition: Partition) -> bool:
        failure = self.failures.get(partition)
        return failure is None or failure.retry_at <= time.monotonic()

    async def _look_at(self, partition: Partition) -> CleaningPlan | None:
        log = partition.log
        try:
            if log.config.cleanup_on_time and self._may_try(partition):
                if must_roll(log.summary(), log.config, self._clock.now_ms()):
                    partition.roll(RollReason.COMPACTION_LAG)
                if partition not in self._claimed and not self._plan(partition).trigger:
                    await self.horizons(partition)
            return self._plan(partition)
        except Exception as error:
            self._note_failure(partition, error)
            return None

    async def _clean_in_background(self, partition: Partition) -> None:
        try:
            async with self._thread(), partition.maintenance:
                if self._rewriter.pace.stopping.is_set() or not partition.online:
                    return
                await self._expiry.try_expire(partition)
                plan = self._plan(partition)
                if plan.trigger:
                    await self._run(partition, plan, plan.trigger, Outcome(partition=0))
                    await self._expiry.try_expire(partition)
        except Exception as error:
            self._note_failure(partition, error)
        finally:
            self._claimed.discard(partition)
            # Whoever catches up looks again by itself, and wants nothing to start behind its back.
            if len(self._claimed) < self._settings.log_cleaner_threads and not self._catching_up:
                self.job.wake()

    @asynccontextmanager
    async def _thread(self) -> AsyncIterator[None]:
        """A place among `log.cleaner.threads`, each of which has its share of the memory."""
        async with self._vacancy:
            await self._vacancy.wait_for(lambda: self._running < self._thread_count)
            self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            async with self._vacancy:
                self._vacancy.notify(max(self._thread_count - self._running, 0))

    @property
    def _thread_count(self) -> int:
        return max(int(self._settings.log_cleaner_threads), 1)

    def _round(
        self, partition: Partition, plan: CleaningPlan, trial: LogConfig | None = None
    ) -> Round:
        settings, threads = self._settings, self._thread_count
        buffers = Buffers(
            map_bytes=settings.log_cleaner_dedupe_buffer_size // threads,
            load_factor=settings.log_cleaner_io_buffer_load_factor,
            chunk_bytes=max(settings.log_cleaner_io_buffer_size // threads // 2, MIN_CHUNK_BYTES),
        )
        forget_below = partition.safe_to_forget_below
        return Round(partition.log, plan, buffers, self._rewriter.pace, forget_below, trial)

    async def _run(
        self,
        partition: Partition,
        plan: CleaningPlan,
        trigger: Trigger,
        outcome: Outcome,
        tally: Tally | None = None,
    ) -> None:
        began = time.monotonic()
        short_of_room = (
            partition.volume.full or partition.volume.free_bytes() < 2 * partition.log.size
        )
        if short_of_room:
            await self._require_room(partition, plan)
        if self._expiry.paused:
            raise Interrupted
        job = self._round(partition, plan)
        self._under_way[job] = asyncio.Event()
        self.cleaning_below[partition] = plan.first_uncleanable
        try:
            await self._rewriter.carry_out(
                partition, job, outcome, tally, unlink_at_once=short_of_room
            )
        finally:
            del self.cleaning_below[partition]
            self._under_way.pop(job).set()
        self.failures.pop(partition, None)
        self.rounds, self.last_round_ms = self.rounds + 1, self._clock.real_ms()
        self._reclaimed["compaction"] += max(job.bytes_before - job.bytes_after, 0)
        self.checkpoints.wake()
        logger.info(
            "log cleaned",
            partition=partition.name,
            reason=str(trigger),
            dirty_ratio=round(plan.dirty_ratio, 3),
            first_dirty_offset=plan.first_dirty,
            end_offset=job.end_offset,
            keys=job.key_count,
            segments=job.segments_replaced,
            bytes_before=job.bytes_before,
            bytes_after=job.bytes_after,
            records_removed=job.records_removed,
            seconds=round(time.monotonic() - began, 3),
        )

    async def _require_room(self, partition: Partition, plan: CleaningPlan) -> None:
        """One group's new segment is on disk beside the old ones. It may be far smaller."""
        groups = group_segments(plan.segments, partition.log.config)
        needed = max(sum(plan.segments[slot].size for slot in group) for group in groups)
        if needed > partition.volume.free_bytes():
            sizes = await self._rewriter.on_thread(self._round(partition, plan).rehearse)
            needed = max((after for _, after in sizes), default=0)
        if needed > (free := partition.volume.free_bytes()):
            raise OSError(errno.ENOSPC, f"a round needs {needed} bytes, and {free} are free")

    def _note_failure(self, partition: Partition, error: Exception) -> None:
        if isinstance(error, Interrupted) or not partition.online:
            return
        earlier = self.failures.get(partition)
        pause = FIRST_RETRY_SECONDS if earlier is None else 2 * earlier.pause_seconds
        pause = min(pause, LONGEST_RETRY_SECONDS)
        self.failures[partition] = Failure(str(error), pause, time.monotonic() + pause)
        foreseen = isinstance(error, OSError | KafkaError | ValueError)
        logger.error(
            "partition uncleanable",
            partition=partition.name,
            cause=str(error),
            retry_seconds=pause,
            exc_info=None if foreseen else error,
        )


def _is_candidate(partition: Partition) -> bool:
    return may_need_cleaning(partition.log) and partition.online
