"""A replica in its role: whether it leads, what it appends, and when that is acknowledged."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from broker.metadata.topics import PartitionState, Topic
from broker.replicas.followers import Followers
from broker.replicas.journal_checkpoints import JournalCheckpoints
from broker.replicas.journal_writer import MAX_QUEUED_BYTES, Writer
from broker.replicas.purgatory import Done, Purgatory
from broker.replicas.replica import Replica
from broker.replicas.verifications import Verifications
from protocol.errors import ErrorCode, KafkaError
from storage.config import UNLIMITED, LogConfig
from storage.fs.files import Bytes
from storage.log.append import Appended, append
from storage.log.log import Log
from storage.log.validation import ValidBatch, validate_own

ANY_EPOCH = -1


class Partition(Replica):
    def __init__(
        self, topic: Topic, index: int, log: Log, writer: Writer, journal: JournalCheckpoints
    ) -> None:
        super().__init__(topic, index, log, writer, journal)
        self.state = topic.partitions[index]
        self.leader_epoch = -1
        self.leading = False
        self.term = 0  # rises whenever it stops leading
        self.cutting = False  # a thread is cutting the log back, and nothing else may use it
        self.followers: Followers | None = None  # while it leads other replicas
        self.safe_to_forget_below = UNLIMITED  # tombstones that every replica has acted on
        self.on_append: Callable[[Bytes], None] | None = None
        self.verifications = Verifications()
        self._elected = False
        self._queued: list[ValidBatch] = []
        self._queued_by: list[Callable[[Appended | KafkaError], None]] = []
        self._awaiting_sync = Purgatory()
        self._awaiting_commit = Purgatory()

    @property
    def high_watermark_lags(self) -> bool:
        """A new leader's may be below the one that its predecessor showed."""
        return self.followers is not None and self.log.high_watermark < self.followers.epoch_start

    @property
    def min_in_sync(self) -> int:
        return self.state.quorum(self.log.config.min_insync_replicas)

    def adopt(self, state: PartitionState, config: LogConfig, elected: bool) -> None:
        """Take on the role and the settings that the metadata now gives."""
        log = self.log
        if config is not log.config:
            log.configure(config)
        self._elected = elected
        leads = elected and self.online and not self.cutting
        if self.leading and not leads:
            self._step_down()
        if leads and (state.leader_epoch != self.leader_epoch or not self.leading):
            log.epochs.assign(state.leader_epoch, log.end_offset)
            self.followers = None
        if state.replicas != self.state.replicas or self.leader_epoch < 0:
            self.safe_to_forget_below = 0 if state.replicas[1:] else UNLIMITED
        self.state, self.leader_epoch, self.leading = state, state.leader_epoch, leads
        if not leads or len(state.replicas) == 1:
            self.followers = None
        elif self.followers is None:
            self.followers = Followers(state, log.end_offset)
        else:
            self.followers.adopt(state)
        self._request_sync()
        self.advance()
        self.announce()

    def check_epoch(self, known_epoch: int) -> None:
        """Raises unless a client's idea of the leader epoch is ours."""
        if known_epoch != ANY_EPOCH and known_epoch != self.leader_epoch:
            stale = known_epoch < self.leader_epoch
            raise KafkaError(
                ErrorCode.FENCED_LEADER_EPOCH if stale else ErrorCode.UNKNOWN_LEADER_EPOCH
            )

    def queue(self, batch: ValidBatch, then: Callable[[Appended | KafkaError], None]) -> None:
        """For a producer's batch, which is appended with the others of this turn."""
        writer = self.writer
        if writer.queued_bytes > MAX_QUEUED_BYTES:
            writer.append_queued()
        writer.queued_bytes += len(batch.data)
        if not self._queued:
            writer.append_later(self)
        self._queued.append(batch)
        self._queued_by.append(then)

    def append_queued(self) -> None:
        if batches := self._queued:
            callbacks, self._queued, self._queued_by = self._queued_by, [], []
            if self.leading and not self.volume.full:  # what is left then is the reserve
                for then, outcome in zip(callbacks, self.append(batches), strict=True):
                    then(outcome)
            else:
                for then in callbacks:
                    then(disk_full() if self.leading else self.refusal())

    def append_own(self, data: bytearray) -> None:
        """For a coordinator's records and markers, which may use the disk's reserve."""
        self.append_queued()  # a marker must not overtake its transaction's records
        self.require_in_sync()
        batch = validate_own(data, self.log.config, self.log.timeline.clock)
        if batch.header.is_control:
            self.verifications.note_marker(batch.header.producer_id)
        for is_retry in (False, True):
            if not self.leading:
                raise self.refusal()
            (outcome,) = self.append([batch])
            if isinstance(outcome, Appended):
                break
            # A write that finds the disk full draws on the reserve.
            if is_retry or not (outcome.code == ErrorCode.KAFKA_STORAGE_ERROR and self.volume.full):
                raise outcome
        if self.on_append:
            self.on_append(batch.data)

    def append(self, batches: list[ValidBatch]) -> list[Appended | KafkaError]:
        """Writes at once, as the leader or as a follower, and sees to it that a sync follows."""
        outcomes = append(self.log, batches, self.leader_epoch, self.storage_error)
        if self.log.rolls:
            self._report_rolls()
        self._request_sync(len(batches))
        if self.log.config.write_caching:
            self.advance()
        if self.end_watchers:
            self.end_watchers.notify()
        return outcomes

    @asynccontextmanager
    async def cutting_back(self) -> AsyncIterator[None]:
        """Surrounds a follower's truncation. If it is elected meanwhile, it leads afterwards."""
        self.cutting = True
        try:
            await self.writer.settled()
            try:
                await self.journal.release(self.log.id)
            except KafkaError as error:
                self.fail(error)
            await self.writer.flusher.idle(self)
            self.may_flush = False
            yield
        finally:
            self.cutting, self.may_flush = False, self.online
            self.adopt(self.state, self.log.config, self._elected)

    def require_in_sync(self) -> None:
        if self.followers and (count := len(self.state.in_sync)) < self.min_in_sync:
            message = f"{count} replica(s) are in sync, and {self.min_in_sync} are required."
            raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, message)

    def advance(self) -> None:
        """Moves the high watermark as far as it can go, and tells those who wait."""
        offset = self.acknowledged_offset
        if self._awaiting_sync:
            self._awaiting_sync.complete(offset)
        if self.followers:
            offset = self.followers.replicated(offset, self.min_in_sync)
        if offset > self.log.high_watermark and self.leading:
            self.log.high_watermark = offset
            if self.watchers:
                self.watchers.notify()
            self._awaiting_commit.complete(offset)

    def when_acknowledged(self, offset: int, by_all: bool, done: Done) -> None:
        """Tells `done` when the leader, or every in-sync replica, has the log up to `offset`."""
        if not self.leading:
            done(self.refusal())
        elif offset <= (self.log.high_watermark if by_all else self.acknowledged_offset):
            done(None)
        else:
            (self._awaiting_commit if by_all else self._awaiting_sync).append((offset, done))

    async def committed(self, offset: int, seconds: float | None = None) -> None:
        """Waits, as the leader, for the high watermark. `seconds` is for followers to catch up."""
        if not self.leading:
            raise self.refusal()
        if offset > self.log.high_watermark:
            try:
                async with asyncio.timeout(seconds if self.followers else None):
                    await self._awaiting_commit.wait(offset)
            except TimeoutError:
                raise KafkaError(ErrorCode.REQUEST_TIMED_OUT) from None

    async def synced(self) -> None:
        """Returns once it owes no sync for what it has now, or has failed or changed its role."""
        if self.owes_sync and self.online:
            with suppress(KafkaError):
                await self._awaiting_sync.wait(self.log.end_offset)

    def _step_down(self) -> None:
        self.leading, self.followers = False, None
        self.term += 1
        self.append_queued()
        self.verifications.void_all(refusal := self.refusal())
        self._awaiting_sync.fail(refusal)
        self._awaiting_commit.fail(refusal)


def disk_full() -> KafkaError:
    return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, "The broker's disk is full.")
