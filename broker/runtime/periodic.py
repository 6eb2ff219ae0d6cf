"""Background work that is never cancelled: it could be halfway through replacing files."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import structlog

from protocol.errors import KafkaError

log = structlog.get_logger()

T = TypeVar("T")

MIN_PAUSE_SECONDS = 0.01
MAX_PAUSE_SECONDS = 86_400.0


class Pulse:
    """Runs a check after each pause, and whenever it is woken. A pause of None has no end."""

    def __init__(
        self, check: Callable[[], Awaitable[object]], pause_ms: Callable[[], float | None]
    ) -> None:
        self._check, self._pause_ms = check, pause_ms
        self._woken = asyncio.Event()
        self._stopped = False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopped = True
        self.wake()

    async def run(self) -> None:
        while not self._stopped:
            pause_ms = self._pause_ms()
            seconds = MAX_PAUSE_SECONDS if pause_ms is None else pause_ms / 1000
            seconds = min(max(seconds, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
            timer = asyncio.get_running_loop().call_later(seconds, self.wake)
            await self._woken.wait()
            timer.cancel()
            self._woken.clear()
            if not self._stopped:
                try:
                    await self._check()
                except (OSError, KafkaError) as error:
                    log.warning("cleanup check failed", cause=str(error))
                except Exception:
                    log.exception("cleanup check failed")


class Errands:
    """Tasks that run to their end, whatever becomes of those who wait for them."""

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
