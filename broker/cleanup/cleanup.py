"""Runs retention and compaction on timers, and takes questions and commands about them.

Every public method refuses with a KafkaError whose message is for people. A command that has
begun runs to its end, even if its caller is cancelled.
"""

from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import structlog
from msgspec.structs import replace

from broker.cleanup.clock_moves import MOVES, apply_moves, record_move
from broker.cleanup.compaction import Compaction
from broker.cleanup.erasing import ERASE_JOBS, Erasing
from broker.cleanup.expiry import Expiry
from broker.cleanup.group_positions import PositionSource
from broker.cleanup.outcomes import Outcome, Progress, Report, Statistics, Tally
from broker.cleanup.removals import Removals
from broker.cleanup.rewriter import Rewriter
from broker.config.settings import Settings
from broker.metadata.cleanup_pause import Pause, pause_in, set_pause
from broker.metadata.image import Image
from broker.metadata.topics import INTERNAL_TOPICS, Topic
from broker.replicas.partition import Partition
from broker.runtime.periodic import PeriodicJob, ShieldedTasks
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from storage.cleanup.cleaner.pace import Interrupted
from storage.log.rolling import RollReason

if TYPE_CHECKING:
    from broker.cleanup.explain.explanation import Explanation

logger = structlog.get_logger()

T = TypeVar("T")

BUDGET_CHECK_MS = 1000


class Cleanup:
    def __init__(self, services: Services) -> None:
        # From a producer id to its transactional id, for explanations.
        self.transaction_name: Callable[[int], str | None] = lambda _: None
        self._services = services
        self._reclaimed = Counter(dict.fromkeys(("retention", "budget", "compaction", "erase"), 0))
        self.removals = Removals(services)
        self._rewriter = Rewriter(self.removals, services.partitions)
        self._expiry = Expiry(services, self.removals, self._reclaimed)
        self._compaction = Compaction(services, self._rewriter, self._expiry, self._reclaimed)
        self.erasing = Erasing(services, self._rewriter, self.removals, self._reclaimed)
        self._tasks = ShieldedTasks()
        self._has_checked = False
        self._retention = PeriodicJob("retention", self._check_retention, self._retention_pause_ms)
        self._budget = PeriodicJob("disk budget", self._expiry.keep_budget, self._budget_pause_ms)
        self._erase_jobs = PeriodicJob("erase", self.erasing.resume, self.erasing.pause_ms)
        self._jobs = (
            self._retention,
            self._budget,
            self._erase_jobs,
            self.removals.job,
            self._compaction.job,
            self._compaction.checkpoints,
        )

    async def start(self) -> None:
        """Call once the partitions are open."""
        if self._services.metadata.image.rows(MOVES):
            apply_moves(self._services)
        self._rewriter.pace.bytes_per_second = self._settings.log_cleaner_io_max_bytes_per_second
        self._services.metadata.listeners.append(self._on_image)
        self._erase_jobs.wake()
        if self.paused:
            self._on_pause(self.paused)
        for job in self._jobs:
            self._tasks.start(job.run())

    def learn_positions_from(self, source: PositionSource) -> None:
        """Until then, a topic whose retention follows groups loses nothing."""
        self._expiry.followed.source = source

    async def close(self) -> None:
        """Interrupts the threads. Files that wait to be unlinked are left to the next start."""
        self._expiry.stopping = True
        self._rewriter.pace.stopping.set()
        for job in self._jobs:
            job.stop()
        await self._tasks.wait()
        await self._compaction.background.wait()
        self._rewriter.close()

    @property
    def paused(self) -> Pause | None:
        return pause_in(self._services.metadata.image)

    async def pause(self) -> None:
        """Stops retention and compaction on every broker. Returns when they have stopped here."""
        new = Pause(self._services.clock.real_ms(), "requested")
        await self._services.metadata.change(lambda image: set_pause(pause_in(image) or new))
        await self._compaction.rounds_ended()

    async def resume(self) -> None:
        await self._services.metadata.change(lambda _: set_pause(None))

    async def explain(
        self,
        topic: str,
        partition: int | None = None,
        key: bytes | None = None,
        what_if: Mapping[str, str] | None = None,
    ) -> "Explanation":
        """What keeps each segment, and until when. `what_if` holds topic settings to suppose."""
        from broker.cleanup.explain.explaining import Explainer

        explainer = Explainer(
            self._services,
            self._compaction,
            self._rewriter,
            self.removals,
            self._expiry.followed,
            self.transaction_name,
            self._topic(topic),
            what_if or {},
        )
        return await self._attend(explainer.explain(self._partitions(topic, partition), key))

    async def roll(self, topic: str, partition: int | None = None) -> Report:
        """Closes the active segments, except those that are empty."""
        partitions = self._partitions(topic, partition)

        async def roll() -> list[Outcome]:
            outcomes = []
            for each in partitions:
                rolled = each.online and each.roll(RollReason.REQUESTED)
                outcomes.append(Outcome(partition=each.index, segments=1 if rolled else 0))
            for each in partitions:
                await each.flush()
            return outcomes

        return _report(topic, "roll", partitions, await self._attend(roll()))

    async def expire(
        self, topic: str, partition: int | None = None, progress: Progress | None = None
    ) -> Report:
        """Applies retention now."""
        self._refuse_if_paused()
        partitions = self._partitions(topic, partition)
        tally = Tally(partitions, progress)

        async def expire() -> list[Outcome]:
            outcomes, positions = [], self._expiry.followed.positions()
            for each in partitions:
                async with each.maintenance:
                    outcomes.append(await self._expiry.expire(each, positions))
                tally.finish(each)
            await self._services.partitions.checkpoint()
            return outcomes

        return _report(topic, "expire", partitions, await self._attend(expire()))

    async def compact(
        self, topic: str, partition: int | None = None, progress: Progress | None = None
    ) -> Report:
        """Rolls and compacts now. The minimum lag and the retention of tombstones still hold."""
        self._refuse_if_paused()
        partitions = self._partitions(topic, partition)
        if not partitions[0].log.config.compact:
            message = f"The cleanup.policy of {topic} does not include compact."
            raise KafkaError(ErrorCode.POLICY_VIOLATION, message)
        tally = Tally(partitions, progress)

        async def compact() -> list[Outcome]:
            outcomes = [await self._compaction.compact(each, tally) for each in partitions]
            await self._services.partitions.checkpoint()
            return outcomes

        return _report(topic, "compact", partitions, await self._attend(compact()))

    async def erase(self, topic: str, key: bytes, progress: Progress | None = None) -> Report:
        """Removes every record written so far with this key from all of this broker's files.

        If it fails or is interrupted, the broker goes on trying, also after a restart.
        """
        if topic in INTERNAL_TOPICS:
            message = f"{topic} is internal, and no key can be erased from it."
            raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
        found, partitions = self._topic(topic), self._services.partitions.of_topic(topic)
        erasing = self.erasing.erase(found, partitions, key, Tally(partitions, progress))
        outcomes, left = await self._attend(erasing)
        report = _report(topic, "erase", partitions, outcomes)
        return replace(
            report, waiting_for=left.brokers, in_bucket=left.bucket, in_histories=left.histories
        )

    async def catch_up(self) -> None:
        """Returns when all the cleanup that is due has been done, or has failed."""

        async def catch_up() -> None:
            await self._expiry.check_all(patient=True)
            await self._compaction.catch_up()
            await self._expiry.keep_budget()
            await self.removals.unlink_due()
            await self._services.partitions.checkpoint()

        await self._attend(catch_up())

    async def advance_time(self, ms: int) -> None:
        """Ages all that has been written by `ms`, durably, and catches up."""
        await self._expiry.followed.note_all()  # what has been consumed ages too
        await record_move(self._services, ms)
        await self.catch_up()

    def statistics(self) -> Statistics:
        compaction = self._compaction
        return Statistics(
            paused=self.paused,
            reclaimed_bytes=dict(self._reclaimed),
            deleted_bytes=self.removals.size,
            held_bytes={p.name: size for p, size in self._expiry.held_bytes.items()},
            unread_records=self._expiry.unread.counts(),
            rounds=compaction.rounds,
            last_round_ms=compaction.last_round_ms,
            last_check_ms=compaction.last_check_ms,
            dirty_ratios=compaction.dirty_ratios,
            uncleanable={p.name: why.cause for p, why in compaction.failures.items() if p.online},
        )

    @property
    def _settings(self) -> Settings:
        return self._services.metadata.image.config.settings

    def _on_image(self, previous: Image, image: Image) -> None:
        if image.differs(previous, MOVES):
            apply_moves(self._services)
        if image.differs(previous, ERASE_JOBS):
            self._erase_jobs.wake()
        if (pause := pause_in(image)) != pause_in(previous):
            self._on_pause(pause)
        if image.config is not previous.config:
            pace = self._rewriter.pace
            pace.bytes_per_second = self._settings.log_cleaner_io_max_bytes_per_second
            self._budget.wake()
            self._compaction.job.wake()

    def _on_pause(self, pause: Pause | None) -> None:
        if pause:
            logger.warning("cleanup is paused", cause=pause.cause, until="cordwood cleanup resume")
            self._compaction.interrupt_rounds()
        else:
            logger.info("cleanup resumed")
            for job in (self._retention, self._budget, self._compaction.job):
                job.wake()

    def _refuse_if_paused(self) -> None:
        if self.paused:
            message = "Cleanup is paused. Run `cordwood cleanup resume` first."
            raise KafkaError(ErrorCode.POLICY_VIOLATION, message)

    async def _check_retention(self) -> None:
        self._has_checked = True
        await self._expiry.check_all()
        if any(each.log.config.cleanup_on_time for each in self._services.partitions.all()):
            self._compaction.job.wake()

    def _retention_pause_ms(self) -> int:
        interval: int = self._settings.log_retention_check_interval_ms
        first = min(interval, self._settings.log_initial_task_delay_ms)
        return interval if self._has_checked else first

    def _budget_pause_ms(self) -> int | None:
        if self._settings.cordwood_disk_budget_bytes < 0:
            return None
        # Adding up the sizes should cost little, however many logs there are.
        pause = max(BUDGET_CHECK_MS, len(list(self._services.partitions.all())))
        return min(pause, int(self._settings.log_retention_check_interval_ms))

    def _topic(self, name: str) -> Topic:
        if topic := self._services.metadata.image.topics.get(name):
            return topic
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {name[:249]!r}.")

    def _partitions(self, topic: str, index: int | None) -> list[Partition]:
        count = len(self._topic(topic).partitions)
        if index is not None and not 0 <= index < count:
            message = f"{topic} has no partition {index}: they run from 0 to {count - 1}."
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        here = [p for p in self._services.partitions.of_topic(topic) if index in (None, p.index)]
        if not here:
            message = f"This broker holds no such replica of {topic}."
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message)
        return sorted(here, key=lambda partition: partition.index)

    async def _attend(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            if self._expiry.stopping:
                work.close()
                raise Interrupted
            return await self._tasks.start(work)
        except Interrupted:
            message = (
                "Interrupted: the topic was changed or deleted, cleanup was paused, or the broker "
                "is stopping."
            )
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message) from None
        except (OSError, ValueError) as error:
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error


def _report(topic: str, action: str, partitions: list[Partition], done: list[Outcome]) -> Report:
    for partition, outcome in zip(partitions, done, strict=True):
        outcome.start_offset, outcome.size = partition.log.start_offset, partition.log.size
    return Report(
        topic=topic,
        action=action,
        freed_bytes=sum(outcome.freed_bytes for outcome in done),
        records_removed=sum(outcome.records_removed for outcome in done),
        partitions=done,
    )
