"""Batches the writes to one data directory, and the syncs that make them durable.

At the end of each turn of the loop, every partition that was given batches appends them in one
write. One sync then serves all partitions that have written. There is no timer: a sync starts when
there is something to sync and none is running, and what arrives meanwhile shares the next.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Protocol

from broker.replicas.log_flusher import Flushable, Flusher
from broker.replicas.volume import Volume
from broker.runtime.histogram import SECONDS, Histogram
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.serial_thread import SerialThread
from storage.fs.files import is_disk_full
from storage.journal.journal import Commit

# Beyond this, queued batches do not wait for the turn's end.
MAX_QUEUED_BYTES = 4 << 20
BATCH_COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


class Writable(Flushable, Protocol):
    def append_queued(self) -> None: ...


class Writer:
    def __init__(self, volume: Volume, flusher: Flusher) -> None:
        self.volume = volume
        self.flusher = flusher
        self.queued_bytes = 0  # the partitions count them
        self.on_commit: Callable[[bool], None] = lambda succeeded: None
        self.sync_seconds = Histogram(SECONDS)
        self.batches_per_sync = Histogram(BATCH_COUNTS)
        self._loop = asyncio.get_running_loop()
        self._journal = volume.directory.journal
        self._thread = SerialThread("journal")
        self._log = RateLimitedLog()
        self._turn_will_end = False
        self._queued: list[Writable] = []
        # For the next sync:
        self._unsynced: dict[Writable, None] = {}
        self._batches = 0
        self._next_done: asyncio.Event | None = None
        # Of the one that is running:
        self._parts_left = 0  # the journal's commit, and a flush for each log that it leaves out
        self._began = 0.0
        self._done: asyncio.Event | None = None

    def append_later(self, replica: Writable) -> None:
        """Has it append what it has queued, at the end of this turn."""
        self._queued.append(replica)
        if not self._turn_will_end:
            self._plan_end_of_turn()

    def append_queued(self) -> None:
        queued, self._queued, self.queued_bytes = self._queued, [], 0
        for replica in queued:
            replica.append_queued()

    def sync_later(self, replica: Writable, batches: int) -> None:
        """Makes its log durable up to the present end, to which it has just added `batches`."""
        self._unsynced[replica] = None
        self._batches += batches
        if not (self._turn_will_end or self._parts_left):
            self._plan_end_of_turn()

    async def settled(self) -> None:
        """Returns when the syncs of all that was appended before the call have ended."""
        if self._unsynced:
            self._next_done = self._next_done or asyncio.Event()
            await self._next_done.wait()
        elif self._parts_left:
            self._done = self._done or asyncio.Event()
            await self._done.wait()

    async def close(self) -> None:
        await self.settled()
        self._thread.stop()

    def _plan_end_of_turn(self) -> None:
        self._turn_will_end = True
        self._loop.call_soon(self._end_turn)

    def _end_turn(self) -> None:
        try:
            self.append_queued()
        finally:
            self._turn_will_end = False
        if self._queued:
            self._plan_end_of_turn()
        if self._unsynced and not self._parts_left:
            self._begin_sync()

    def _begin_sync(self) -> None:
        replicas, self._unsynced = self._unsynced, {}
        self._done, self._next_done = self._next_done, None
        self._parts_left, self._began = 1, monotonic()
        if self._batches:
            self.batches_per_sync.add(self._batches)
            self._batches = 0
        # On a full disk the journal would use up the reserve.
        if self.volume.full or not self.volume.directory.may_use_journal:
            self._journal.discard_waiting()
        commit, committed = self._journal.prepare_commit(), []
        for replica in replicas:
            if commit and replica.log in commit.end_offsets:
                committed.append(replica)
            elif replica.log.durability.synced_offset < replica.log.end_offset:
                self._flush(replica)
        if commit:
            self._thread.submit(commit.run, partial(self._committed, commit, committed))
        else:
            self._end_part()

    def _flush(self, replica: Writable) -> None:
        self._parts_left += 1
        self.flusher.request(replica, self._end_part)

    def _committed(self, commit: Commit, replicas: list[Writable], error: Exception | None) -> None:
        if error is None:
            commit.finish()
        else:
            self._journal.close_file()
            for replica in replicas:
                self._flush(replica)
            if isinstance(error, OSError) and is_disk_full(error):
                self.volume.ran_out()
            else:
                path = self.volume.directory.path
                self._log.error("journal not written", directory=path, cause=str(error))
        self._end_part()  # first, so that the disk has work while the replies are made
        for replica in replicas:
            replica.advance()
        self.on_commit(error is None)

    def _end_part(self) -> None:
        self._parts_left -= 1
        if not self._parts_left:
            self.sync_seconds.add(monotonic() - self._began)
            if self._done:
                self._done.set()
            if self._unsynced:
                self._begin_sync()
