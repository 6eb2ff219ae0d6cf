"""Replies to requests whose handlers have to wait."""

import asyncio
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Generic, TypeVar

from broker.network.conversation import Reply
from broker.network.parking import Parked
from broker.requests.context import Call
from broker.requests.habit import Habit
from protocol.codec import Response

T = TypeVar("T")


class ParkedReply(Parked[Reply]):
    __slots__ = ("_call", "_habit", "_header", "_parked", "_reply", "_response", "_size")

    def __init__(
        self, parked: Parked[Response], habit: Habit, correlation_id: bytes, call: Call, size: int
    ) -> None:
        self._parked = parked
        self._habit = habit
        self._header = correlation_id + habit.response_tags
        self._call = call
        self._size = size
        self._response: Response | None = None  # kept, so that the reply leaves before it is freed
        self._reply: Reply | None = None

    def begin(self, wake: Callable[[], None]) -> None:
        self._parked.begin(wake)

    def poll(self) -> Reply | None:
        self._response = response = self._parked.poll()
        if response is not None:
            frame = self._habit.route.frame
            self._reply = frame(self._header, response)
        return self._reply

    def end(self) -> None:
        self._parked.end()
        if self._reply is not None:  # counted only now, so that it left sooner
            self._habit.count(self._reply, self._call, self._size)


class Begun(Generic[T]):
    """A coroutine that was started by hand, and has come to its first wait."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], awaited: asyncio.Future[Any] | None):
        self._coroutine = coroutine
        self._awaited = awaited
        if awaited is not None:
            awaited._asyncio_future_blocking = False  # as a task does on being handed a future

    def __await__(self) -> Generator[Any, None, T]:
        if self._awaited is not None:
            try:
                yield from self._awaited.__await__()
            except (Exception, asyncio.CancelledError):
                # The coroutine meets the same exception when it asks its future for the result.
                self._awaited.cancel()
        return (yield from self._coroutine.__await__())


async def reply_later(
    habit: Habit, correlation_id: bytes, begun: Begun[Response | None], call: Call, size: int
) -> Reply:
    return habit.reply(correlation_id, await begun, call, size)
