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
        self.due: deque[Callable[[], None]] = deque()

    def add(self, poll: Callable[[], None]) -> None:
        self.due.append(poll)
        self._loop.call_soon(self.run_oldest)

    def run_oldest(self) -> None:
        if self.due:
            self.due.popleft()()
