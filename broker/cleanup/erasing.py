"""Erasing a key is a job on record, which every replica carries out and then signs off."""

import asyncio
import math
import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Protocol

import structlog
from msgspec import Struct
from msgspec.structs import replace

from broker.cleanup.outcomes import Outcome, Tally
from broker.cleanup.removals import Removals
from broker.cleanup.rewriter import Rewriter
from broker.metadata.bucket import LINEAGE, PURGES, Purge
from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.metadata.table import Table
from broker.metadata.topics import Topic
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.errors import KafkaError
from storage.cleanup.cleaner.erasure import Erasure, Fingerprint, remove_copies
from storage.cleanup.cleaner.pace import Interrupted
from storage.log.rolling import RollReason

logger = structlog.get_logger()

POLL_MS = 100
RETRY_MS = 60_000


class EraseJob(Struct, frozen=True):
    topic_id: bytes
    key: Fingerprint
    # Records from here on came later, and stay. Each partition's leader fills in its own.
    end_offsets: dict[int, int]
    owed: frozenset[tuple[int, int]]  # partition and broker


ERASE_JOBS = Table("erase-jobs", EraseJob)


class BucketState(Protocol):
    other_histories: list[str]

    @property
    def is_failing(self) -> bool: ...


class Unfinished(NamedTuple):
    """Where the key may still be."""

    brokers: list[int]
    bucket: bool
    histories: list[str]  # in the bucket, which are not this broker's to change


class Erasing:
    def __init__(
        self, services: Services, rewriter: Rewriter, removals: Removals, reclaimed: Counter[str]
    ) -> None:
        self._services, self._metadata = services, services.metadata
        self._rewriter, self._removals, self._reclaimed = rewriter, removals, reclaimed
        self._node_id: int = services.metadata.image.config.settings.node_id
        self.bucket: BucketState | None = None
        self._attended: set[str] = set()  # the jobs for which a caller is waiting

    async def erase(
        self, topic: Topic, here: list[Partition], key: bytes, tally: Tally
    ) -> tuple[list[Outcome], Unfinished]:
        """Waits for the running brokers, and for a bucket that works."""
        job = EraseJob(topic.id, Fingerprint.of(key), _ends(here), frozenset(_replicas(topic)))
        name, outcomes = os.urandom(8).hex(), {each: Outcome(partition=each.index) for each in here}
        self._attended.add(name)
        try:
            await self._metadata.change(lambda _: ERASE_JOBS.put(name, job))
            while True:
                ready = await self._ready(name)
                for partition in ready:
                    outcomes[partition] = await self._erase_in(partition, name, tally)
                await self._metadata.change(partial(self._sign_off, name, ready))
                left = self._metadata.image.rows(ERASE_JOBS).get(name)
                if left is None or not self._can_progress(left):
                    break
                await self._pause()
        finally:
            self._attended.discard(name)
        absent = sorted({node for _, node in left.owed}) if left else []
        in_bucket = self.bucket is not None and (bool(left) or not await self._purged(name))
        histories = self.bucket.other_histories if self.bucket else []
        return [outcomes[each] for each in here], Unfinished(absent, in_bucket, histories)

    async def _purged(self, name: str) -> bool:
        while purge := self._metadata.image.rows(PURGES).get(name):
            if not self.bucket or self.bucket.is_failing:
                return False
            if purge.owed.isdisjoint(self._metadata.image.brokers):
                return False
            await self._pause()
        return True

    async def _pause(self) -> None:
        await asyncio.sleep(POLL_MS / 1000)
        if self._rewriter.pace.stopping.is_set():
            raise Interrupted

    async def resume(self) -> None:
        """Does this broker's part of the jobs that were interrupted, or begun elsewhere."""
        for name in self._metadata.image.rows(ERASE_JOBS).keys() - self._attended:
            done = []
            for partition in await self._ready(name):
                try:
                    await self._erase_in(partition, name, None)
                    done.append(partition)
                except Interrupted:
                    return
                except (OSError, KafkaError, ValueError) as error:
                    logger.error("erase failed", partition=partition.name, cause=str(error))
            await self._metadata.change(partial(self._sign_off, name, done))

    def pause_ms(self) -> int:
        """Until the next `resume`: short while a replica here has yet to catch up."""
        jobs = self._metadata.image.rows(ERASE_JOBS).values()
        behind = any(not _is_ready(job, each) for job in jobs for each in self._owing(job))
        return POLL_MS if behind else RETRY_MS

    async def _ready(self, name: str) -> list[Partition]:
        """The replicas here that can do their part now. A leader first says how far that goes."""

        def add_ends(image: Image) -> Changes:
            if (job := image.rows(ERASE_JOBS).get(name)) is None:
                return {}
            here = self._replicas_here(job)
            ends = _ends(here) | job.end_offsets
            # An unclean election can leave a log shorter than it was.
            ends |= {p.index: min(ends[p.index], p.log.end_offset) for p in here if p.leading}
            return (
                {}
                if ends == job.end_offsets
                else ERASE_JOBS.put(name, replace(job, end_offsets=ends))
            )

        await self._metadata.change(add_ends)
        job = self._metadata.image.rows(ERASE_JOBS).get(name)
        return [each for each in self._owing(job) if _is_ready(job, each)] if job else []

    def _replicas_here(self, job: EraseJob) -> list[Partition]:
        topic = self._metadata.image.topics_by_id.get(job.topic_id)
        return self._services.partitions.of_topic(topic.name) if topic else []

    def _owing(self, job: EraseJob) -> list[Partition]:
        return [p for p in self._replicas_here(job) if (p.index, self._node_id) in job.owed]

    def _can_progress(self, job: EraseJob) -> bool:
        image = self._metadata.image
        topic = image.topics_by_id.get(job.topic_id)
        return image.clustered and any(
            topic and {node, topic.partitions[index].leader} <= image.brokers.keys()
            for index, node in job.owed
        )

    async def _erase_in(self, partition: Partition, name: str, tally: Tally | None) -> Outcome:
        job = self._metadata.image.rows(ERASE_JOBS).get(name)
        log, outcome = partition.log, Outcome(partition=partition.index)
        async with partition.maintenance:
            if job is None or not partition.online:
                raise partition.refusal()
            end_offset = min(job.end_offsets.get(partition.index, log.end_offset), log.end_offset)
            if end_offset > log.segments[-1].base_offset:
                partition.roll(RollReason.REQUESTED)
            await partition.journal.empty()
            erasure = Erasure(log, job.key, end_offset, self._rewriter.pace)
            await self._rewriter.carry_out(partition, erasure, outcome, tally, unlink_at_once=True)
            await self._removals.unlink_now(partition)
            if copies := await self._rewriter.on_thread(partial(remove_copies, log)):
                outcome.note = f"{copies} quarantined file(s) removed"
        if tally:
            tally.finish(partition)
        self._reclaimed["erase"] += max(outcome.freed_bytes, 0)
        logger.info(
            "key erased",
            partition=partition.name,
            segments=outcome.segments,
            records_removed=outcome.records_removed,
            bytes=outcome.freed_bytes,
            quarantined_files=copies,
        )
        return outcome

    def _sign_off(self, name: str, done: list[Partition], image: Image) -> Changes:
        if (job := image.rows(ERASE_JOBS).get(name)) is None:
            return {}
        topic = image.topics_by_id.get(job.topic_id)
        owed = job.owed.intersection(_replicas(topic) if topic else ())
        owed -= {(partition.index, self._node_id) for partition in done}
        if not owed and (self.bucket or image.rows(LINEAGE)):  # one that is off may come back
            purge = Purge(job.topic_id, frozenset(image.members))
            return ERASE_JOBS.delete(name) | PURGES.put(name, purge)
        if not owed:
            return ERASE_JOBS.delete(name)
        return {} if owed == job.owed else ERASE_JOBS.put(name, replace(job, owed=owed))


def owes_erase(image: Image, partition: Partition, replica: int) -> bool:
    """Whether that broker's copy of the partition may still hold a key that has been erased."""
    return any(
        job.topic_id == partition.topic_id and (partition.index, replica) in job.owed
        for job in image.rows(ERASE_JOBS).values()
    )


def _ends(partitions: list[Partition]) -> dict[int, int]:
    # Above the high watermark, replicas may come to hold different records.
    return {
        each.index: each.log.high_watermark if each.followers else each.log.end_offset
        for each in partitions
        if each.leading
    }


def _is_ready(job: EraseJob, partition: Partition) -> bool:
    """A follower waits until it has copied all that it must look at."""
    if not partition.state.replicas[1:]:
        return True
    return partition.log.end_offset >= job.end_offsets.get(partition.index, math.inf)


def _replicas(topic: Topic) -> Iterator[tuple[int, int]]:
    for index, state in enumerate(topic.partitions):
        for node_id in state.replicas:
            yield index, node_id
