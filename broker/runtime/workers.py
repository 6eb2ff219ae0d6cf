"""Where work runs that outlasts a callback: tasks on the loop, and threads beside it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import structlog

from broker.runtime.periodic import PeriodicJob

log = structlog.get_logger()

T = TypeVar("T")

# Threads start only when they are needed.
GENERAL_THREADS = 4
SYNC_THREADS = 8


async def wait_at_most(seconds: float | None, event: Awaitable[object]) -> None:
    """Unlike `asyncio.wait_for` in Python 3.11, it never swallows a cancellation."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event


class Workers:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._general = ThreadPoolExecutor(GENERAL_THREADS, "worker")
        self._syncing = ThreadPoolExecutor(SYNC_THREADS, "fsync")
        self._serial = ThreadPoolExecutor(1, "decompress")
        self._patient = ThreadPoolExecutor(GENERAL_THREADS, "tiered")
        self.failed = False
        self._tasks: set[asyncio.Task[Any]] = set()

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """On a thread: for anything that can block or burn CPU."""
        return self._loop.run_in_executor(self._general, work)

    def read(self, work: Callable[[], T], *, tiered: bool) -> asyncio.Future[T]:
        """For reading a log. What may wait for a bucket holds up nothing else."""
        return self._loop.run_in_executor(self._patient if tiered else self._general, work)

    def sync(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """On a thread kept for fsync, which acknowledgements may be waiting for."""
        return self._loop.run_in_executor(self._syncing, work)

    def run_serially(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """One at a time: for work whose size, in time and in memory, a client chooses."""
        return self._loop.run_in_executor(self._serial, work)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """In a task, which ends with the broker at the latest. A failure is logged."""
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def spawn_vital(self, work: Coroutine[Any, Any, None]) -> None:
        """For work without which the broker would only seem to run: a failure stops it."""

        def stop_on_failure(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and task.exception():
                self.failed = True
                signal.raise_signal(signal.SIGTERM)

        self.spawn(work).add_done_callback(stop_on_failure)

    def repeat(self, name: str, work: Callable[[], Awaitable[object]], interval_ms: int) -> None:
        """After each interval, until the broker stops. A failure is logged under the name."""
        self.spawn(PeriodicJob(name, work, lambda: interval_ms).run())

    async def cancel_tasks(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=1)

    async def stop(self) -> None:
        """Cancel every task, and wait for the threads to finish what they have begun."""
        await self.cancel_tasks()
        for threads in (self._general, self._syncing, self._serial, self._patient):
            threads.shutdown(cancel_futures=True)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background task failed", exc_info=error)
