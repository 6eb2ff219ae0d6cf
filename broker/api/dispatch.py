"""Turns one connection's frames into calls of handlers, and their responses into frames."""

import asyncio
import struct
from collections.abc import Callable, Coroutine, Generator
from time import monotonic
from typing import Any, Generic, TypeVar

from msgspec import Struct

from broker.api import api_versions
from broker.api.context import Call, Session
from broker.api.registry import Route, Unserved, route_for
from broker.network.conversation import Hangup, Reply
from broker.node import Node
from broker.traffic import ApiTraffic
from protocol.api_keys import ApiKey
from protocol.codec import Response, encode
from protocol.errors import MalformedMessage
from protocol.header import REQUEST_START, read_request_header, response_prefix

T = TypeVar("T")

MAX_HABIT_BYTES = 512


class _Habit(Struct):
    """A request header, less its correlation id. A client mostly repeats its last one."""

    split: Callable[[memoryview], tuple[bytes, int, bytes]]
    before_id: bytes
    after_id: bytes
    size: int
    route: Route
    version: int
    client_id: str
    traffic: ApiTraffic


class Dispatcher:
    def __init__(self, node: Node, session: Session) -> None:
        self.max_frame_bytes = node.config.settings.socket_request_max_bytes
        self._node = node
        self._session = session
        self._habit: _Habit | None = None
        self._last_waiting: tuple[Route, Call] | None = None

    def answer(self, frame: memoryview) -> Reply | Coroutine[Any, Any, Reply]:
        began, size, habit = monotonic(), len(frame), None
        if (last := self._habit) and size >= last.size:
            before_id, correlation_id, after_id = last.split(frame)
            if before_id == last.before_id and after_id == last.after_id:
                habit = last
        try:
            if habit is None:
                habit = self._read_header(frame)
                self._habit = habit if habit.size <= MAX_HABIT_BYTES else None
                correlation_id = habit.split(frame)[1]
            route = habit.route
            request = route.decode(frame, habit.size)
        except (Unserved, MalformedMessage) as error:
            return _refusal(frame, error)

        node = self._node
        call = Call(node, self._session, habit.version, habit.client_id)
        if node.intercept is None:
            handling = route.handle(request, call)
        else:
            handling = node.intercept(route.handle, request, call)
        try:
            awaited = handling.send(None)
        except StopIteration as done:
            return _frame(habit, correlation_id, done.value, size, began)
        self._last_waiting = route, call
        return _frame_later(habit, correlation_id, _Begun(handling, awaited), size, began)

    def _read_header(self, frame: memoryview) -> _Habit:
        if len(frame) < REQUEST_START.size:
            raise Hangup(f"it sent a frame of {len(frame)} bytes, too short for a request")
        key, version, _ = REQUEST_START.unpack_from(frame)
        route = route_for(key, version)
        header, size = read_request_header(frame, 0, route.flexible_request)
        split = struct.Struct(f">4si{size - REQUEST_START.size}s").unpack_from
        before_id, _, after_id = split(frame)
        client_id, traffic = header.client_id or "", self._node.traffic[route.api]
        return _Habit(split, before_id, after_id, size, route, version, client_id, traffic)

    def may_overlap(self, frame: memoryview) -> bool:
        if self._last_waiting is None:
            return True
        route, call = self._last_waiting
        return call.overlaps and int.from_bytes(frame[:2]) == route.api

    def end(self) -> None:
        self._session.closed = True
        while self._session.on_close:
            self._session.on_close.pop()()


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
    body = encode(api_versions.unsupported_version(), 0)
    return response_prefix(correlation_id, len(body), flexible=False) + body


async def _frame_later(
    habit: _Habit, correlation_id: int, begun: _Begun[Response | None], size: int, began: float
) -> Reply:
    return _frame(habit, correlation_id, await begun, size, began)


def _frame(
    habit: _Habit, correlation_id: int, response: Response | None, size: int, began: float
) -> Reply:
    """`size` and `began` are the request's."""
    body: Any = b"" if response is None else habit.route.encode(response)
    whole = type(body) is bytes
    body_size = len(body) if whole else sum(map(len, body))
    habit.traffic.record(monotonic() - began, size, body_size)
    if response is None:
        return b""
    prefix = response_prefix(correlation_id, body_size, habit.route.flexible_response)
    return prefix + body if whole else [prefix, *body]
