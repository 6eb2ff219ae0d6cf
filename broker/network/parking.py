"""Requests that wait for news without a task, so that they can be answered the moment it comes."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Parked(Generic[T]):
    """Whoever is handed one calls `begin` at once, `poll` after each wake, and `end` at last."""

    __slots__ = ()

    def begin(self, wake: Callable[[], None]) -> None:
        """`wake` is called once when there may be news. It must not poll before it returns."""
        raise NotImplementedError

    def poll(self) -> T | None:
        """None means that it goes on waiting, and will wake again."""
        raise NotImplementedError

    def end(self) -> None:
        raise NotImplementedError

    async def result(self) -> T:
        """For a caller that is a coroutine anyway. Await it at once, or news can be missed."""
        news = asyncio.Event()
        self.begin(news.set)
        try:
            while True:
                await news.wait()
                news.clear()
                if (result := self.poll()) is not None:
                    return result
        finally:
            self.end()


class Wakeups:
    """The polls that are due. Each runs on the loop's next turn, unless it is called up sooner."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._scheduled = False
        self.due: deque[Callable[[], None]] = deque()
        # Set by someone who may call them up, and who will `release` them in this turn.
        self.held = False

    def add(self, poll: Callable[[], None]) -> None:
        self.due.append(poll)
        if not self.held:
            self.release()

    def release(self) -> None:
        self.held = False
        if self.due and not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._run_all)

    def run_oldest(self) -> None:
        self.due.popleft()()

    def _run_all(self) -> None:
        self._scheduled = False
        for _ in range(len(self.due)):
            self.run_oldest()
