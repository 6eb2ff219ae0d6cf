"""Turns one connection's frames into calls of handlers, and their responses into frames."""

import asyncio
from collections.abc import Coroutine, Generator
from time import monotonic
from typing import Any, Generic, TypeVar

from broker.api import api_versions
from broker.api.context import Call, Session
from broker.api.registry import Route, Unserved, route_for
from broker.network.conversation import Hangup, Reply
from broker.node import Node
from protocol.api_keys import ApiKey
from protocol.codec import Response, encode
from protocol.errors import MalformedMessage
from protocol.header import REQUEST_START, read_request_header, response_prefix

T = TypeVar("T")


class Dispatcher:
    def __init__(self, node: Node, session: Session) -> None:
        self.max_frame_bytes = node.config.settings.socket_request_max_bytes
        self._node = node
        self._session = session
        self._last_waiting: tuple[Route, Call] | None = None

    def answer(self, frame: memoryview) -> Reply | Coroutine[Any, Any, Reply]:
        if len(frame) < REQUEST_START.size:
            raise Hangup(f"it sent a frame of {len(frame)} bytes, too short for a request")
        began = monotonic()
        key, version, correlation_id = REQUEST_START.unpack_from(frame)
        try:
            route = route_for(key, version)
            header, position = read_request_header(frame, 0, route.flexible_request)
            request = route.decode(frame, position)
        except Unserved as error:
            if key != ApiKey.API_VERSIONS:
                raise Hangup(str(error)) from None
            body = encode(api_versions.unsupported_version(), 0)
            return response_prefix(correlation_id, len(body), flexible=False) + body
        except MalformedMessage as error:
            raise Hangup(f"it sent a malformed {route.api.name} request: {error}") from None

        call = Call(self._node, self._session, version, header.client_id or "")
        intercept = self._node.intercept
        handling = (
            intercept(route.handle, request, call) if intercept else route.handle(request, call)
        )
        try:
            awaited = handling.send(None)
        except StopIteration as done:
            return self._frame(route, correlation_id, done.value, len(frame), began)
        self._last_waiting = route, call
        return self._frame_later(
            route, correlation_id, _Begun(handling, awaited), len(frame), began
        )

    async def _frame_later(
        self,
        route: Route,
        correlation_id: int,
        begun: "_Begun[Response | None]",
        size: int,
        began: float,
    ) -> Reply:
        return self._frame(route, correlation_id, await begun, size, began)

    def _frame(
        self, route: Route, correlation_id: int, response: Response | None, size: int, began: float
    ) -> Reply:
        """`size` and `began` are the request's."""
        body: Any = b"" if response is None else route.encode(response)
        whole = isinstance(body, bytes)
        body_size = len(body) if whole else sum(map(len, body))
        self._node.traffic[route.api].record(monotonic() - began, size, body_size)
        if response is None:
            return b""
        prefix = response_prefix(correlation_id, body_size, route.flexible_response)
        return prefix + body if whole else [prefix, *body]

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
