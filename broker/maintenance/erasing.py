"""Erasing a key is a job on record, which every replica carries out and then signs off."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial

import structlog
from msgspec import Struct
from msgspec.structs import replace

from broker.maintenance.outcomes import Outcome, Tally
from broker.maintenance.removals import Removals
from broker.maintenance.rewriter import Rewriter
from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.metadata.table import Table
from broker.metadata.topics import Topic
from broker.partitions.partition import Partition
from broker.services import Services
from protocol.errors import KafkaError
from storage.cleaner.erasure import Erasure, Fingerprint, remove_copies
from storage.cleaner.pace import Interrupted
from storage.rolling import RollReason

logger = structlog.get_logger()


class EraseJob(Struct, frozen=True):
    topic_id: bytes
    key: Fingerprint
    # By partition: records from here on came later, and stay. A replica of a partition that is
    # not listed goes by its own end.
    end_offsets: dict[int, int]
    owed: frozenset[tuple[int, int]]  # partition and broker


ERASE_JOBS = Table("erase-jobs", EraseJob)


class Erasing:
    def __init__(
        self, services: Services, rewriter: Rewriter, removals: Removals, reclaimed: Counter[str]
    ) -> None:
        self._services, self._metadata = services, services.metadata
        self._rewriter, self._removals, self._reclaimed = rewriter, removals, reclaimed
        self._node_id: int = services.metadata.image.config.settings.node_id
        self._attended: set[str] = set()  # the jobs for which a caller is waiting

    def is_owed(self, partition: Partition) -> bool:
        jobs = self._metadata.image.rows(ERASE_JOBS).values()
        return any(self._owes(job, partition) for job in jobs)

    async def erase(
        self, topic: Topic, here: list[Partition], key: bytes, tally: Tally
    ) -> tuple[list[Outcome], list[int]]:
        """Also returns the other brokers that still owe their part."""
        job = EraseJob(
            topic.id,
            Fingerprint.of(key),
            {partition.index: partition.log.end_offset for partition in here if partition.leading},
            frozenset(_replicas(topic)),
        )
        name = os.urandom(8).hex()
        self._attended.add(name)
        try:
            await self._metadata.change(lambda _: ERASE_JOBS.put(name, job))
            outcomes = [await self._erase_in(partition, job, tally) for partition in here]
            await self._metadata.change(partial(self._sign_off, name, here))
        finally:
            self._attended.discard(name)
        left = self._metadata.image.rows(ERASE_JOBS).get(name)
        return outcomes, sorted({node for _, node in left.owed}) if left else []

    async def resume(self) -> None:
        """Does this broker's part of the jobs that were interrupted, or begun elsewhere."""
        for name, job in self._metadata.image.rows(ERASE_JOBS).items():
            if name in self._attended or name not in self._metadata.image.rows(ERASE_JOBS):
                continue
            topic = self._metadata.image.topics_by_id.get(job.topic_id)
            done = []
            for partition in self._services.partitions.of_topic(topic.name) if topic else []:
                if self._owes(job, partition) and partition.online:
                    try:
                        await self._erase_in(partition, job, None)
                        done.append(partition)
                    except Interrupted:
                        return
                    except (OSError, KafkaError, ValueError) as error:
                        logger.error("erase failed", partition=partition.name, cause=str(error))
            await self._metadata.change(partial(self._sign_off, name, done))

    def _owes(self, job: EraseJob, partition: Partition) -> bool:
        return job.topic_id == partition.topic_id and (partition.index, self._node_id) in job.owed

    async def _erase_in(self, partition: Partition, job: EraseJob, tally: Tally | None) -> Outcome:
        log, outcome = partition.log, Outcome(partition=partition.index)
        async with partition.maintenance:
            if not partition.online:
                raise partition.refusal()
            end_offset = min(job.end_offsets.get(partition.index, log.end_offset), log.end_offset)
            if end_offset > log.segments[-1].base_offset:
                partition.roll(RollReason.REQUESTED)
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
        if not owed:
            return ERASE_JOBS.delete(name)
        return {} if owed == job.owed else ERASE_JOBS.put(name, replace(job, owed=owed))


def _replicas(topic: Topic) -> Iterator[tuple[int, int]]:
    for index, state in enumerate(topic.partitions):
        for node_id in state.replicas:
            yield index, node_id
