"""Syncs logs' own files on threads. All who ask while a log is being synced share its next sync."""

import asyncio
import errno
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from broker.runtime.workers import Workers
from storage.log.log import Log

RETRY_SECONDS = 0.1


class Flushable(Protocol):
    log: Log
    may_flush: bool  # after a failed sync, a later one would prove nothing
    closing: bool

    def advance(self) -> None:
        """More of the log is synced."""

    def fail(self, error: BaseException) -> None: ...


class Flusher:
    def __init__(self, workers: Workers) -> None:
        self._loop = asyncio.get_running_loop()
        self._workers = workers
        self._wanted: dict[Flushable, list[Callable[[], None]]] = {}
        # Not the workers' tasks, which a shutdown cancels before the last flushes.
        self._tasks: dict[Flushable, asyncio.Task[None]] = {}
        self._timers: dict[Flushable, tuple[float, asyncio.Handle]] = {}

    def request(self, replica: Flushable, then: Callable[[], None] | None = None) -> None:
        """Calls `then` when a sync that began after this call has ended, well or badly."""
        callbacks = self._wanted.setdefault(replica, [])
        if then:
            callbacks.append(then)
        if replica not in self._tasks:
            self._tasks[replica] = self._loop.create_task(self._flush_while_wanted(replica))

    def request_within(self, replica: Flushable, seconds: float) -> None:
        due, timer = self._loop.time() + seconds, self._timers.get(replica)
        if timer is None or timer[0] > due:
            self._cancel_timer(replica)
            self._timers[replica] = due, self._loop.call_later(seconds, self.request, replica)

    async def flush(self, replica: Flushable) -> None:
        done = asyncio.Event()
        self.request(replica, done.set)
        await done.wait()

    async def idle(self, replica: Flushable) -> None:
        self._cancel_timer(replica)
        while task := self._tasks.get(replica):
            await asyncio.wait([task])

    def _cancel_timer(self, replica: Flushable) -> None:
        with suppress(KeyError):
            self._timers.pop(replica)[1].cancel()

    async def _flush_while_wanted(self, replica: Flushable) -> None:
        while (callbacks := self._wanted.pop(replica, None)) is not None:
            self._cancel_timer(replica)
            try:
                await self._flush(replica)
            except Exception as error:
                replica.fail(error)
            for callback in callbacks:
                callback()
        del self._tasks[replica]

    async def _flush(self, replica: Flushable) -> None:
        job = None
        while replica.may_flush:
            try:
                if job := job or replica.log.prepare_flush(replica.closing):
                    await self._workers.sync(job.run)
                    job.finish()
                    replica.advance()
                return
            except OSError as error:
                # A file could not be opened, so no sync has failed. A burst of clients can do it.
                if error.errno not in (errno.EMFILE, errno.ENFILE):
                    raise
            await asyncio.sleep(RETRY_SECONDS)
