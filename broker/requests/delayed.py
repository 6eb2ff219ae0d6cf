"""A response that has to wait, without a task: an object with a callback and a deadline."""

import asyncio
from collections.abc import Callable

from protocol.codec import Response

Outcome = Response | Exception | None


class Delayed:
    """A handler returns one in place of its response, and completes it afterwards."""

    __slots__ = ("_timer", "callback")

    def __init__(self) -> None:
        self.callback: Callable[[Outcome], None] | None = None  # for whoever is handed it to set
        self._timer: asyncio.Handle | None = None

    def expire_after(self, seconds: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(max(seconds, 0), self.expire)

    def expire(self) -> None:
        """The deadline has come."""
        raise NotImplementedError

    def complete(self, outcome: Outcome) -> None:
        """Only the first call counts. An exception ends the connection, as a handler's would."""
        callback, self.callback = self.callback, None
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if callback is not None:
            callback(outcome)

    async def result(self) -> Response | None:
        """For a caller that is a coroutine anyway. Await it at once."""
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self.callback = lambda outcome: None if future.done() else future.set_result(outcome)
        if isinstance(outcome := await future, Exception):
            raise outcome
        return outcome
