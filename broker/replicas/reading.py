"""Reads the partitions of a Fetch request once, to find what there is to send now."""

import asyncio
from collections.abc import Callable
from functools import partial

from broker.replicas.fetch_sessions import Interest
from broker.replicas.partition import Partition
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import (
    AbortedTransaction,
    EpochEndOffset,
    FetchPartition,
    FetchRequest,
    PartitionData,
)
from storage.fs import platform
from storage.fs.files import FileRange
from storage.log.log import Log
from storage.segment.reading import prefetch
from storage.segment.segment import DamagedSegment, Download

READ_COMMITTED = 1
# Up to this size, a copy costs less than sending from the file, which is a second system call.
COPIED_BYTES = 16 << 10
# Each range keeps a file open until it is sent.
MAX_RANGES = 64
# More would push each other out of the cache before they are read.
MAX_DOWNLOADS = 8
# A reader this close to the end is taken to read from the page cache, which saves asking.
NEAR_THE_END_OFFSETS = 100


class Reading:
    # Set where a quota applies. It says whether a partition's records must wait.
    holds_back: Callable[[Partition], bool] | None = None
    refuses_downloads = False  # records that the bucket has yet to send are an error

    def __init__(self, request: FetchRequest, max_bytes: int, replica: int) -> None:
        """`replica` is the follower that asks, or negative for a consumer."""
        self._replica = replica
        self._max_bytes = min(request.max_bytes, max_bytes)
        self._committed_only = request.isolation_level == READ_COMMITTED and replica < 0
        self.start_over(may_prefetch=True)

    def start_over(self, may_prefetch: bool = False) -> None:
        """Forgets what was read, and so lets go of its files."""
        self.answers: list[tuple[Interest, PartitionData]] = []
        self.size = 0
        self.urgent = False  # waiting would not improve the reply
        # Jobs that check records or bring them into the page cache. Run any, and start over.
        self.prefetches: list[Callable[[], object]] = []
        self.downloads = 0  # pieces that are on their way from the bucket
        self._may_prefetch = may_prefetch
        self._room = self._max_bytes
        self._ranges = 0

    def take(self, interest: Interest, find: Callable[[Interest], Partition]) -> bool:
        """Adds the partition's answer. Returns whether the reader has seen all that there is."""
        asked = interest.asked
        try:
            partition = find(interest)
            try:
                answer, caught_up = self._read(partition, asked)
            except OSError as error:
                raise partition.storage_error(error) from error
            except DamagedSegment as error:
                partition.on_damage()
                # Clients try again after this error, and by then the damage has been dealt with.
                raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR) from error
        except KafkaError as error:
            answer, caught_up = PartitionData(asked.partition, error.code, -1), False
            answer.aborted_transactions = None
            self.urgent = True
        self.answers.append((interest, answer))
        return caught_up

    def _read(self, partition: Partition, asked: FetchPartition) -> tuple[PartitionData, bool]:
        log, offset = partition.log, asked.fetch_offset
        stable = log.last_stable_offset
        answer = PartitionData(asked.partition, 0, log.high_watermark, stable, log.start_offset)
        answer.aborted_transactions = None
        if diverging := divergence(partition, asked):
            answer.diverging_epoch, self.urgent = diverging, True
            return answer, False
        bound = stable if self._committed_only else log.high_watermark
        if self._replica >= 0:
            bound = log.end_offset
        if self.holds_back and log.start_offset <= offset < bound and self.holds_back(partition):
            return answer, False
        if (found := self._read_file(partition, asked, bound)) is None:
            # A follower is not woken by the high watermark, so it stays due until that settles.
            return answer, offset >= bound and log.high_watermark >= bound
        if self._committed_only:
            answer.aborted_transactions = _aborted_in(log, found)
        answer.records = self._portable(found, is_newest=found.next_offset == bound)
        self.size += found.size
        # Like Kafka, keep no reader waiting for more while it is behind the active segment.
        self.urgent |= found.next_offset < bound
        return answer, False

    def _read_file(
        self, partition: Partition, asked: FetchPartition, bound: int
    ) -> FileRange | None:
        log, offset = partition.log, asked.fetch_offset
        if self.downloads >= MAX_DOWNLOADS and log.start_offset <= offset < log.local_start_offset:
            return None
        room = min(asked.partition_max_bytes, self._room - self.size)
        room = room if self._ranges < MAX_RANGES else 0
        is_behind = log.start_offset <= offset < bound - NEAR_THE_END_OFFSETS
        if (
            is_behind
            and room > 0
            and self._may_prefetch
            and (job := prefetch(log.segments, offset, room))
        ):
            self.prefetches.append(job)
            self._room -= room
            return None
        verbatim, jobs = self._replica >= 0, len(self.prefetches)
        found = log.read(
            offset, room, bound, not self.size, verbatim=verbatim, checks=self.prefetches
        )
        if len(self.prefetches) > jobs:
            if isinstance(job := self.prefetches[-1], Download):  # the other partitions go on
                self.downloads += 1
                self.prefetches.pop()
                if self.refuses_downloads:
                    raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR)
                asyncio.wrap_future(job.future).add_done_callback(partial(_announce, partition))
            else:
                self._room -= max(room, 0)
        return found

    def _portable(self, found: FileRange, is_newest: bool) -> bytes | FileRange:
        if not found.is_on_disk:
            self.urgent = True
            return found.read()
        if found.size <= COPIED_BYTES and (
            is_newest or platform.is_cached(found.file.fd, found.position, found.size)
        ):
            return found.read()
        self._ranges += 1
        return found


def _announce(partition: Partition, download: asyncio.Future[bytes]) -> None:
    download.exception()  # which the next read meets
    partition.announce()


def _aborted_in(log: Log, found: FileRange) -> list[AbortedTransaction]:
    aborted = log.aborted_transactions(found.first_offset, found.next_offset)
    aborted.sort(key=lambda each: each.first_offset)
    return [AbortedTransaction(each.producer_id, each.first_offset) for each in aborted]


def divergence(partition: Partition, asked: FetchPartition) -> EpochEndOffset | None:
    """Where the reader's log and ours part, if its last batch is not one that we hold."""
    log, epoch = partition.log, asked.last_fetched_epoch
    if epoch < 0 or (epoch == partition.leader_epoch and asked.fetch_offset <= log.end_offset):
        return None
    our_epoch, end_offset = log.end_of_epoch(epoch)
    if our_epoch < 0 or asked.fetch_offset < log.start_offset:
        raise KafkaError(ErrorCode.OFFSET_OUT_OF_RANGE)
    if our_epoch < epoch or end_offset < asked.fetch_offset:
        return EpochEndOffset(our_epoch, end_offset)
    return None
