"""This broker's copy of a partition, whatever its role: the log, its syncs and its failures."""

import asyncio
import errno
from abc import ABC, abstractmethod
from collections.abc import Callable

import structlog

from broker.metadata.topics import Topic
from broker.replicas.journal_checkpoints import JournalCheckpoints
from broker.replicas.journal_writer import Writer
from broker.replicas.purgatory import Watchers
from protocol.errors import ErrorCode, KafkaError
from protocol.topic_partition import TopicPartition
from storage.config import UNLIMITED
from storage.fs.files import is_disk_full
from storage.log.log import Log
from storage.log.rolling import RollReason

logger = structlog.get_logger()

_PASSING_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Replica(ABC):
    """`Partition` adds the role: who may append, and when a write is acknowledged."""

    def __init__(
        self, topic: Topic, index: int, log: Log, writer: Writer, journal: JournalCheckpoints
    ) -> None:
        self.topic = topic.name
        self.topic_id = topic.id
        self.index = index
        self.key = TopicPartition(topic.name, index)
        self.name = str(self.key)
        self.log = log
        self.writer = writer
        self.volume = writer.volume
        self.directory = writer.volume.directory
        self.journal = journal
        self.online = self.may_flush = True
        self.closing = False
        self.missing_from: int | None = None  # where it lost records that its leader has
        self.maintenance = asyncio.Lock()  # one job at a time may change the closed segments
        self.watchers = Watchers()  # of the high watermark, the start and the state
        self.end_watchers = Watchers()  # of the log's end and the state
        self.on_damage: Callable[[], None] = lambda: None  # a read has met some

    @abstractmethod
    def append_queued(self) -> None:
        """The loop's turn is ending."""

    @abstractmethod
    def advance(self) -> None:
        """More of the log is synced."""

    @abstractmethod
    def _step_down(self) -> None:
        """Stops leading, and refuses the writes that wait."""

    @property
    def acknowledged_offset(self) -> int:
        """Up to where this replica's own copy is as durable as the topic's settings ask."""
        log = self.log
        synced = log.durability.synced_offset
        if log.config.write_caching and log.end_offset - synced < log.config.flush_messages:
            return log.end_offset
        return synced

    @property
    def owes_sync(self) -> bool:
        return self.acknowledged_offset < self.log.end_offset

    def refusal(self) -> KafkaError:
        """Why it does not lead."""
        if self.online or self.log.deleted:
            return KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, f"Partition {self.name} is offline.")

    def announce(self) -> None:
        """Makes every waiting reader look again."""
        self.watchers.notify()
        self.end_watchers.notify()

    def request_flush(self) -> None:
        self.writer.flusher.request(self)

    async def flush(self) -> None:
        """Syncs all that has been appended, in the log's own files."""
        if self.online:
            await self.writer.flusher.flush(self)
        if not self.online:
            raise self.refusal()

    def roll(self, reason: RollReason = RollReason.REQUESTED) -> bool:
        """False if the active segment was empty."""
        try:
            rolled = self.log.roll(reason)
        except OSError as error:
            raise self.storage_error(error) from error
        self._report_rolls()
        return rolled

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
        """Stops serving for good. Returns when no job is using the files."""
        self.log.deleted = True
        self._stop()
        async with self.maintenance:
            await self.writer.flusher.idle(self)

    async def close(self) -> bool:
        """Stops serving, and syncs. Returns whether the next start can skip recovery."""
        self._step_down()
        self.closing = True
        await self.writer.flusher.flush(self)
        return self.online

    def _request_sync(self, batches: int = 0) -> None:
        log = self.log
        if log.durability.synced_offset >= log.end_offset or not self.may_flush:
            return
        if not log.config.write_caching:
            self.writer.sync_later(self, batches)
        elif self.owes_sync:
            self.request_flush()
        elif log.config.flush_ms < UNLIMITED:
            self.writer.flusher.request_within(self, log.config.flush_ms / 1000)

    def _report_rolls(self) -> None:
        for roll in self.log.rolls:
            logger.info(
                "segment rolled",
                partition=self.name,
                reason=str(roll.reason),
                closed_offset=roll.closed_base_offset,
                closed_bytes=roll.closed_size,
                new_offset=roll.base_offset,
            )
            self.request_flush()
        self.log.rolls.clear()

    def _stop(self) -> None:
        self.online = self.may_flush = False
        self._step_down()
        self.announce()
