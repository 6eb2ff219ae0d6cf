"""This broker's replica of one partition: its log, its high watermark, and who waits on them."""

import asyncio
import errno
import heapq
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Protocol

import structlog

from broker.metadata.topics import PartitionState, Topic
from broker.replicas.flusher import Flusher
from broker.replicas.followers import Followers
from broker.replicas.volume import Volume
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from storage.config import UNLIMITED, LogConfig
from storage.directory.directory import LogDirectory
from storage.fs.files import Bytes, is_disk_full
from storage.log.checkpoint_format import TopicPartition
from storage.log.log import Appended, Fresh, Log
from storage.log.rolling import Roll, RollReason
from storage.log.validation import Admitted, admit_own

logger = structlog.get_logger()

ANY_EPOCH = -1
# Up to this size, a copy costs less than sending from the file, which is a second system call.
COPIED_BYTES = 16 << 10
_PASSING_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Watcher(Protocol):
    def notice(self, fresh: Fresh | None) -> None:
        """The partition has changed. To hear of the next change, watch it again.

        `fresh` is the batch whose append changed it, if that is small. It may not be committed.
        """


class Partition:
    def __init__(self, topic: Topic, index: int, log: Log, volume: Volume, workers: Workers):
        self.topic = topic.name
        self.topic_id = topic.id
        self.index = index
        self.key = TopicPartition(topic.name, index)
        self.name = str(self.key)
        self.log = log
        self.volume = volume
        self.state = topic.partitions[index]
        self.leader_epoch = -1
        self.leading = False
        self.term = 0  # rises whenever it stops leading
        self.online = True
        self.cutting = False  # a thread is cutting the log back, and nothing else may use it
        self.hole: int | None = None  # where a replica lost records that its leader has
        self._elected = False
        self.followers: Followers | None = None  # while it leads other replicas
        self.safe_to_forget_below = UNLIMITED  # tombstones that every replica has acted on
        self.maintenance = asyncio.Lock()  # one job at a time may change the closed segments
        self.on_append: Callable[[Bytes], None] | None = None
        self.watchers: set[Watcher] = set()  # of the high watermark, the start and the state
        self.end_watchers: set[Watcher] = set()  # of the log's end and the state
        self._verifying: dict[object, int] = {}  # the producer id of each check under way
        self.flusher = Flusher(log, workers, self.advance, self.fail)
        self._commits: list[tuple[int, int, asyncio.Future[bool]]] = []  # a heap, by offset

    @property
    def directory(self) -> LogDirectory:
        return self.volume.directory

    @property
    def disk_pressed(self) -> bool:
        return self.volume.full

    def free_bytes(self) -> int:
        return self.volume.free_bytes()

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
            log.assign_epoch(state.leader_epoch)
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
        self.advance()
        self.announce()

    def check_epoch(self, known_epoch: int) -> None:
        """Raises unless a client's idea of the leader epoch is ours."""
        if known_epoch != ANY_EPOCH and known_epoch != self.leader_epoch:
            stale = known_epoch < self.leader_epoch
            raise KafkaError(
                ErrorCode.FENCED_LEADER_EPOCH if stale else ErrorCode.UNKNOWN_LEADER_EPOCH
            )

    def refusal(self) -> KafkaError:
        """Why it does not lead."""
        if self.online or self.log.deleted:
            return KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"Partition {self.name} is offline.")

    def append(self, admitted: Admitted) -> Appended:
        if not self.leading:
            raise self.refusal()
        try:
            appended = self.log.append(admitted, self.leader_epoch)
        except OSError as error:
            raise self.storage_error(error) from error
        if appended.roll:
            self.note_roll(appended.roll)
        fresh = None
        if not appended.duplicate:
            if self.on_append:
                self.on_append(admitted.batch)
            if (self.watchers or self.end_watchers) and len(admitted.batch) <= COPIED_BYTES:
                fresh = self.log.copy_newest(admitted, appended)
        self.advance(fresh)
        if self.end_watchers:
            _notify(self.end_watchers, fresh)
        return appended

    def append_together(self, run: list[Admitted]) -> list[Appended]:
        """Appends every batch in one write, or else none: then each needs its own `append`."""
        if len(run) < 2 or self.on_append or not self.leading:
            return []
        try:
            appended = self.log.append_together(run, self.leader_epoch)
        except OSError as error:
            raise self.storage_error(error) from error
        if appended:
            self.advance()
            _notify(self.end_watchers)
        return appended

    def append_own(self, batch: bytearray) -> Appended:
        """For a coordinator's records and markers, which may use the disk's reserve."""
        self.require_in_sync()
        admitted = admit_own(batch, self.log.config, self.log.timeline.clock)
        if self._verifying and admitted.header.is_control:
            ended = admitted.header.producer_id
            self._verifying = {check: id_ for check, id_ in self._verifying.items() if id_ != ended}
        try:
            return self.append(admitted)
        except KafkaError as error:
            if not (isinstance(error.__cause__, OSError) and is_disk_full(error.__cause__)):
                raise
        return self.append(admitted)  # the failure has drawn on the reserve

    @contextmanager
    def verifying(self, producer_id: int) -> Iterator[None]:
        """Surrounds asking a coordinator whether a transaction includes this partition.

        Raises if a marker overtakes the answer: a write would open a transaction that nobody ends.
        """
        self._verifying[check := object()] = producer_id
        try:
            yield
        finally:
            still_valid = self._verifying.pop(check, None) is not None
        if not self.leading:
            raise self.refusal()
        if not still_valid:
            raise KafkaError(ErrorCode.INVALID_TXN_STATE, "The transaction has ended.")

    @asynccontextmanager
    async def cutting_back(self) -> AsyncIterator[None]:
        """Surrounds a follower's truncation. If it is elected meanwhile, it leads afterwards."""
        self.cutting = True
        try:
            await self.flusher.idle()
            self.flusher.stopped = True
            yield
        finally:
            self.cutting, self.flusher.stopped = False, not self.online
            self.adopt(self.state, self.log.config, self._elected)

    def require_in_sync(self) -> None:
        if self.followers and (count := len(self.state.in_sync)) < self.min_in_sync:
            message = f"{count} replica(s) are in sync, and {self.min_in_sync} are required."
            raise KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, message)

    def advance(self, fresh: Fresh | None = None) -> None:
        """Start any sync that the settings call for, and move the high watermark."""
        log = self.log
        offset = log.end_offset
        unsynced, config = offset - log.durability.recovery_point, log.config
        if unsynced >= config.flush_messages:
            self.flusher.request()
            offset -= unsynced
        elif config.flush_ms < UNLIMITED and unsynced > 0:
            self.flusher.request_within(config.flush_ms / 1000)
        if self.followers:
            offset = self.followers.replicated(offset, self.min_in_sync)
        if offset > log.high_watermark and self.leading:
            log.high_watermark = offset
            commits = self._commits
            while commits and commits[0][0] <= offset:
                _settle(heapq.heappop(commits)[2], True)
            if self.watchers:
                _notify(self.watchers, fresh)

    def announce(self) -> None:
        """Make every waiting reader look again."""
        _notify(self.watchers)
        _notify(self.end_watchers)

    async def committed(self, offset: int, seconds: float | None = None) -> None:
        """Wait, as the leader, until the high watermark reaches `offset`."""
        if not self.leading:
            raise self.refusal()
        if offset <= self.log.high_watermark:
            return
        loop = asyncio.get_running_loop()
        outcome = loop.create_future()
        heapq.heappush(self._commits, (offset, id(outcome), outcome))
        timer = None
        if seconds is not None and self.followers:
            timer = loop.call_later(seconds, _settle, outcome, False)
        reached = await outcome
        if timer:
            timer.cancel()
        if not reached:
            raise KafkaError(ErrorCode.REQUEST_TIMED_OUT) if self.leading else self.refusal()

    @property
    def owes_sync(self) -> bool:
        """Whether `flush.messages` forbids acknowledging the end of the log yet."""
        return self.log.end_offset - self.log.recovery_point >= self.log.config.flush_messages

    async def flush(self) -> None:
        """Sync all that has been appended."""
        if self.online:
            await self.flusher.flush()
        if not self.online:
            raise self.refusal()

    def roll(self, reason: RollReason = RollReason.REQUESTED) -> Roll | None:
        try:
            roll = self.log.roll(reason)
        except OSError as error:
            raise self.storage_error(error) from error
        if roll:
            self.note_roll(roll)
        return roll

    def note_roll(self, roll: Roll) -> None:
        logger.info(
            "segment rolled",
            partition=self.name,
            reason=str(roll.reason),
            closed_offset=roll.closed_base_offset,
            closed_bytes=roll.closed_size,
            new_offset=roll.base_offset,
        )
        self.flusher.request()

    def storage_error(self, error: OSError) -> KafkaError:
        """Acts on a failed read or write, and returns what the client is told."""
        if is_disk_full(error):
            self.volume.ran_out()
        elif error.errno not in _PASSING_ERRORS:
            self.fail(error)
        return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, error.strerror)

    def fail(self, error: BaseException) -> None:
        """Stop serving until the next start, whose recovery finds out what is on disk."""
        if self.online and not self.log.deleted:
            logger.error("partition offline", partition=self.name, cause=str(error))
        self._stop()

    async def retire(self) -> None:
        """Stop serving for good. Returns when no job is using the files."""
        self.log.deleted = True
        self._stop()
        async with self.maintenance:
            await self.flusher.idle()

    async def close(self) -> bool:
        """Stop serving, and sync. Returns whether the next start can skip recovery."""
        self._step_down()
        self.flusher.closing = True
        await self.flusher.flush()
        return self.online

    def _stop(self) -> None:
        self.online, self.flusher.stopped = False, True
        self._step_down()
        self.announce()

    def _step_down(self) -> None:
        self.leading, self.followers = False, None
        self.term += 1
        self._verifying.clear()
        while self._commits:
            _settle(self._commits.pop()[2], False)


def _notify(watchers: set[Watcher], fresh: Fresh | None = None) -> None:
    while watchers:
        watchers.pop().notice(fresh)


def _settle(outcome: asyncio.Future[bool], reached: bool) -> None:
    if not outcome.done():
        outcome.set_result(reached)
