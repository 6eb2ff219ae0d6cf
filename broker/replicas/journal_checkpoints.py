"""Frees a data directory's journal, by syncing the segments that it holds copies of."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial

from broker.replicas.journal_writer import Writer
from broker.replicas.log_flusher import Flushable
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from storage.config import UNLIMITED

# A checkpoint that leaves no file comes this often. It bounds how long removed bytes stay in one.
EMPTY_SECONDS = 60.0
# Logs that are flushed at a time. The other threads stay free for those that a client waits for.
LANES = 4
# With less room than this on the disk, no file is kept to be written over.
SPARE_FREE_BYTES = 256 << 20


class JournalCheckpoints:
    def __init__(
        self, writer: Writer, workers: Workers, find: Callable[[bytes], Flushable | None]
    ) -> None:
        """`find` gives a log's owner by its id, or None if it is gone for good.

        It raises KafkaError for a log that is not open yet, whose entries must stay.
        """
        self._writer, self._workers, self._find = writer, workers, find
        self._directory = writer.volume.directory
        self._journal = self._directory.journal
        self._running = asyncio.Lock()
        self._started = False  # in the background
        self._timer: asyncio.TimerHandle | None = None
        self._log = RateLimitedLog()
        writer.on_commit = self._after_commit

    async def empty(self) -> None:
        """Leaves in no file any byte that a log which is online has had. Raises KafkaError."""
        async with self._running:
            await self._run(keep_spare=False)

    async def release(self, log_id: bytes, below: int = UNLIMITED) -> None:
        """Comes before segments with a base below `below` are changed. Raises KafkaError."""
        if self._journal.holds(log_id, below):
            async with self._running:
                if self._journal.holds(log_id, below) and log_id in await self._run(False):
                    message = "The partition is offline, and the journal keeps its records."
                    raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, message)

    def start(self, keep_spare: bool = False) -> None:
        """Has one run in the background."""
        if not self._started:
            self._started = True
            self._workers.spawn(self.attempt(keep_spare))

    async def attempt(self, keep_spare: bool = False) -> None:
        """A failure is logged, and made up for later."""
        try:
            async with self._running:
                await self._run(keep_spare)
        except KafkaError as error:
            self._log.error("journal not freed", directory=self._directory.path, cause=str(error))
        finally:
            self._started = False

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _after_commit(self, succeeded: bool) -> None:
        if not succeeded or self._journal.is_full:
            self.start(succeeded and self._writer.volume.free_bytes() > SPARE_FREE_BYTES)
        if self._timer is None:
            self._set_timer()

    def _set_timer(self) -> None:
        self.close()
        if self._journal.has_files:
            self._timer = asyncio.get_running_loop().call_later(
                EMPTY_SECONDS, lambda: self._workers.spawn(self.attempt())
            )

    async def _run(self, keep_spare: bool) -> set[bytes]:
        """Returns the ids of the logs whose entries had to stay."""
        try:
            await self._writer.settled()  # what is appended is now in a file, if it ever will be
            if not self._journal.has_files:
                return set()
            job = self._journal.prepare_checkpoint(keep_spare)
            await self._writer.settled()  # and no commit is writing to that file
            log_ids = iter(job.log_ids)
            async with asyncio.TaskGroup() as lanes:
                for _ in range(LANES):
                    lanes.create_task(self._flush(log_ids, job.kept_ids))
            await self._writer.volume.using_reserve(partial(self._workers.sync, job.run))
            job.finish()
            return job.kept_ids
        except OSError as error:
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error
        finally:
            if not keep_spare:
                self._set_timer()

    async def _flush(self, log_ids: Iterator[bytes], kept_ids: set[bytes]) -> None:
        for log_id in log_ids:
            try:
                if replica := self._find(log_id):
                    await self._writer.flusher.flush(replica)
                    if not (replica.may_flush or replica.log.deleted):
                        sync = partial(self._directory.sync_from_journal, replica.log)
                        await self._workers.sync(sync)
            except (KafkaError, OSError):  # one partition that is offline must not hold up the rest
                kept_ids.add(log_id)
