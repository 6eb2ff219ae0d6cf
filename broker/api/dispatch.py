"""Turns one connection's frames into calls of handlers, and their responses into frames."""

import asyncio
import struct
from collections.abc import Callable, Coroutine, Generator, Iterable
from functools import partial
from time import monotonic
from types import CoroutineType
from typing import Any, Generic, TypeVar

from msgspec import Struct

from broker.api import api_versions
from broker.api.context import Call, Session
from broker.api.registry import Route, Unserved, route_for
from broker.network.conversation import NONE_ANSWERED, Answer, Answered, Hangup, Reply
from broker.network.parking import Parked
from broker.node import Node
from broker.traffic import ApiTraffic
from protocol.api_keys import ApiKey
from protocol.codec import Request, Response
from protocol.errors import MalformedMessage
from protocol.header import REQUEST_START, read_request_header, write_response_header

T = TypeVar("T")

MAX_HABIT_BYTES = 512
# A run takes no more requests after this long.
RUN_SECONDS = 0.001


class _Habit(Struct):
    """A request header, less its correlation id. A client mostly repeats its last one."""

    split: Callable[[memoryview], tuple[bytes, bytes, bytes]]
    before_id: bytes
    after_id: bytes
    size: int
    route: Route
    version: int
    client_id: str
    traffic: ApiTraffic
    response_tags: bytes  # what follows the correlation id in a response's header

    def reply(
        self, correlation_id: bytes, response: Response | None, call: Call, size: int
    ) -> Reply:
        """`size` is the request's."""
        if response is None:
            self.traffic.record(monotonic() - call.began, size, 0)
            return b""
        reply = self.route.frame(correlation_id + self.response_tags, response)
        reply_size = len(reply) if isinstance(reply, bytes) else sum(map(len, reply))
        self.traffic.record(monotonic() - call.began, size, reply_size)
        return reply

    def reply_to_run(
        self, correlation_ids: list[bytes], responses: list[Response | None], call: Call, size: int
    ) -> bytes:
        frame, tags = self.route.frame, self.response_tags
        replies: list[Any] = [
            frame(correlation_id + tags, response)
            for correlation_id, response in zip(correlation_ids, responses, strict=True)
            if response is not None
        ]
        reply = b"".join(replies)
        self.traffic.record(monotonic() - call.began, size, len(reply), len(responses))
        return reply


class Dispatcher:
    def __init__(self, node: Node, session: Session) -> None:
        self.max_frame_bytes = node.config.settings.socket_request_max_bytes
        self._node = node
        self._session = session
        self._wakeups = node.connections.wakeups
        self._habit: _Habit | None = None
        self._last_waiting: tuple[Route, Call] | None = None

    def answer(self, frame: memoryview, now: float) -> Answer:
        size, habit = len(frame), self._habit
        if habit is not None and size >= habit.size:
            before_id, correlation_id, after_id = habit.split(frame)
            is_repeated = before_id == habit.before_id and after_id == habit.after_id
        else:
            is_repeated = False
        try:
            if habit is None or not is_repeated:
                habit = self._read_header(frame)
                self._habit = habit if habit.size <= MAX_HABIT_BYTES else None
                correlation_id = habit.split(frame)[1]
            route = habit.route
            request = route.decode(frame, habit.size)
        except (Unserved, MalformedMessage) as error:
            return _refusal(frame, error)

        node = self._node
        call = Call(node, self._session, habit.version, habit.client_id, now)
        handled: Any
        if node.intercept is None:
            handled = route.handle(request, call)
        else:
            handled = node.intercept(partial(_await_handler, route), request, call)
        if type(handled) is CoroutineType:
            return self._begin(habit, correlation_id, handled, call, size)
        if isinstance(handled, Parked):
            self._last_waiting = route, call
            return _ParkedReply(handled, habit, correlation_id, call, size)
        if self._wakeups.due:
            # A reader goes ahead of the writer that woke it. Only one does, however many wait.
            self._wakeups.run_oldest()
        return habit.reply(correlation_id, handled, call, size)

    def answer_run(self, frames: Iterable[memoryview], now: float) -> Answered:
        habit, node = self._habit, self._node
        if habit is None or habit.route.begin_run is None or node.intercept is not None:
            return NONE_ANSWERED
        call = Call(node, self._session, habit.version, habit.client_id, now)
        run, decode, ends = habit.route.begin_run(call), habit.route.decode, now + RUN_SECONDS
        ids, sizes = [], []
        for frame in frames:
            if (size := len(frame)) < habit.size or monotonic() > ends:
                break
            before_id, correlation_id, after_id = habit.split(frame)
            if before_id != habit.before_id or after_id != habit.after_id:
                break
            try:
                if not run.take(decode(frame, habit.size)):
                    break
            except MalformedMessage:
                break
            ids.append(correlation_id)
            sizes.append(size)
        handled: list[Any] = run.finish()
        if CoroutineType not in map(type, handled):
            return sizes, [habit.reply_to_run(ids, handled, call, sum(sizes))]
        return sizes, [
            self._begin(habit, id_, each, call, size)
            if type(each) is CoroutineType
            else habit.reply(id_, each, call, size)
            for id_, each, size in zip(ids, handled, sizes, strict=True)
        ]

    def _begin(
        self,
        habit: _Habit,
        correlation_id: bytes,
        handling: Coroutine[Any, Any, Response | None],
        call: Call,
        size: int,
    ) -> Answer:
        try:
            begun = _Begun(handling, handling.send(None))
        except StopIteration as done:
            return habit.reply(correlation_id, done.value, call, size)
        self._last_waiting = habit.route, call
        return _reply_later(habit, correlation_id, begun, call, size)

    def _read_header(self, frame: memoryview) -> _Habit:
        if len(frame) < REQUEST_START.size:
            raise Hangup(f"it sent a frame of {len(frame)} bytes, too short for a request")
        key, version, _ = REQUEST_START.unpack_from(frame)
        route = route_for(key, version)
        header, size = read_request_header(frame, 0, route.flexible_request)
        split = struct.Struct(f"4s4s{size - REQUEST_START.size}s").unpack_from
        before_id, _, after_id = split(frame)
        client_id, traffic = header.client_id or "", self._node.traffic[route.api]
        tags = b"\0" if route.flexible_response else b""
        return _Habit(split, before_id, after_id, size, route, version, client_id, traffic, tags)

    def may_overlap(self, frame: memoryview) -> bool:
        if self._last_waiting is None:
            return True
        route, call = self._last_waiting
        return call.overlaps and int.from_bytes(frame[:2]) == route.api

    def end(self) -> None:
        self._session.closed = True
        while self._session.on_close:
            self._session.on_close.pop()()


class _ParkedReply(Parked[Reply]):
    __slots__ = ("_call", "_correlation_id", "_habit", "_parked", "_size")

    def __init__(
        self, parked: Parked[Response], habit: _Habit, correlation_id: bytes, call: Call, size: int
    ) -> None:
        self._parked = parked
        self._habit = habit
        self._correlation_id = correlation_id
        self._call = call
        self._size = size

    def begin(self, wake: Callable[[], None]) -> None:
        self._parked.begin(wake)

    def poll(self) -> Reply | None:
        if (response := self._parked.poll()) is None:
            return None
        return self._habit.reply(self._correlation_id, response, self._call, self._size)

    def end(self) -> None:
        self._parked.end()


class _Begun(Generic[T]):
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


def _refusal(frame: memoryview, error: Unserved | MalformedMessage) -> Reply:
    key, _, correlation_id = REQUEST_START.unpack_from(frame)
    if isinstance(error, MalformedMessage):
        raise Hangup(f"it sent a malformed {ApiKey(key).name} request: {error}")
    if key != ApiKey.API_VERSIONS:
        raise Hangup(str(error))
    header = write_response_header(correlation_id, flexible=False)
    return route_for(key, 0).frame(header, api_versions.unsupported_version())


async def _await_handler(route: Route, request: Request, call: Call) -> Response | None:
    handled = route.handle(request, call)
    if isinstance(handled, Parked):
        handled = handled.result()
    return await handled if isinstance(handled, Coroutine) else handled


async def _reply_later(
    habit: _Habit, correlation_id: bytes, begun: _Begun[Response | None], call: Call, size: int
) -> Reply:
    return habit.reply(correlation_id, await begun, call, size)
