"""Background work: jobs that repeat, and tasks that must not be cancelled halfway."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import structlog

from protocol.errors import KafkaError

log = structlog.get_logger()

T = TypeVar("T")

MIN_PAUSE_SECONDS = 0.01  # so that an interval of 0 does not spin
MAX_PAUSE_SECONDS = 86_400.0  # timers cannot hold every interval that the settings allow


class PeriodicJob:
    """Does its work after each pause, and whenever it is woken. A pause of None has no end.

    A failure is logged under the job's name, and the job goes on.
    """

    def __init__(
        self, name: str, work: Callable[[], Awaitable[object]], pause_ms: Callable[[], float | None]
    ) -> None:
        self._name, self._work, self._pause_ms = name, work, pause_ms
        self._woken = asyncio.Event()
        self._stopped = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """`run` returns once the work under way is done."""
        self._stopped = True
        self.wake()

    async def run(self) -> None:
        while True:
            await self._pause()
            if self._stopped:
                return
            try:
                await self._work()
            except (OSError, KafkaError) as error:
                log.warning("periodic job failed", job=self._name, cause=str(error))
            except Exception:
                log.exception("periodic job failed", job=self._name)

    async def _pause(self) -> None:
        pause_ms = self._pause_ms()
        seconds = MAX_PAUSE_SECONDS if pause_ms is None else pause_ms / 1000
        seconds = min(max(seconds, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
        timer = asyncio.get_running_loop().call_later(seconds, self.wake)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()
        self._woken.clear()


class ShieldedTasks:
    """Tasks that run to their end, whatever becomes of those who wait for them.

    They are for work that could be halfway through replacing files.
    """

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return asyncio.shield(task)

    async def wait(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
