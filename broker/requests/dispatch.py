"""Turns one connection's frames into calls of handlers, and their responses into frames."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import closing
from functools import cache, partial
from time import monotonic
from typing import Any

from msgspec import Struct

from broker.network.frame_handler import Answer, Hangup, Reply, Slot
from broker.requests.context import Call, Handled, Handler, Session
from broker.requests.delayed import Delayed, Outcome
from broker.requests.interception import Interception
from broker.requests.parts import HandlerParts
from broker.requests.registry import SERVED, Route, Unserved, route_for
from broker.runtime.traffic import ApiTraffic, Traffic
from broker.runtime.turns import TURN_SECONDS
from protocol.api_keys import ApiKey
from protocol.codec import Request, Response, id_if_repeated
from protocol.errors import ErrorCode, MalformedMessage
from protocol.header import REQUEST_START, read_request_header, write_response_header
from protocol.messages.api_versions import ApiVersion, ApiVersionsResponse

MAX_KEPT_HEADER_BYTES = 512
# Others get a turn after such a request is decoded, and before its response is encoded. The bytes
# of a Produce are records, which cost nothing to decode.
LARGE_REQUEST_BYTES = 256 << 10


class _Header(Struct):
    """What a request's header says. A client mostly repeats its last, with a new correlation id."""

    raw: bytes
    route: Route
    version: int
    client_id: str
    traffic: ApiTraffic
    response_tags: bytes  # what follows the correlation id in a response's header


class _Exchange(Slot):
    """One request, from its handler's start until its response is framed and counted."""

    __slots__ = ("_call", "_correlation_id", "_header", "_size")

    def __init__(self, header: _Header, correlation_id: bytes, call: Call, size: int) -> None:
        self._header = header
        self._correlation_id = correlation_id
        self._call = call
        self._size = size

    def frame(self, response: Response | None) -> Reply:
        header = self._header
        reply: Reply = b""
        if response is not None:
            frame = header.route.frame
            reply = frame(self._correlation_id + header.response_tags, response)
        traffic = header.traffic
        traffic.seconds.add(monotonic() - self._call.began)
        traffic.bytes_in += self._size
        traffic.bytes_out += len(reply) if isinstance(reply, bytes) else sum(map(len, reply))
        return reply

    def complete(self, outcome: Outcome) -> None:
        reply: Reply | Exception
        try:
            reply = outcome if isinstance(outcome, Exception) else self.frame(outcome)
        except Exception as error:
            reply = error
        self.on_ready(self, reply)

    async def frame_later(self, handling: Coroutine[Any, Any, Response | None]) -> Reply:
        if self._size <= LARGE_REQUEST_BYTES or self._header.route.api == ApiKey.PRODUCE:
            return self.frame(await handling)
        with closing(handling):  # in case it is cancelled before it has begun
            await asyncio.sleep(TURN_SECONDS)
            response = await handling
        await asyncio.sleep(TURN_SECONDS)
        return self.frame(response)


class Dispatcher:
    def __init__(
        self, parts: HandlerParts, traffic: Traffic, interception: Interception, session: Session
    ) -> None:
        self.max_frame_bytes = parts.config.settings.socket_request_max_bytes
        self._parts = parts
        self._quotas = parts.quotas
        self._traffic = traffic
        self._interception = interception
        self._session = session
        self._header: _Header | None = None
        self._last_waiting: tuple[Route, Call] | None = None

    def answer(self, frame: memoryview, now: float) -> Answer:
        intercept, header = self._interception.intercept, self._header
        if intercept is not None:  # it runs in a task, by when the frame's memory is reused
            frame = memoryview(bytearray(frame))
        try:
            if header is None or (correlation_id := id_if_repeated(frame, header.raw)) is None:
                header, correlation_id = self._read_header(frame), bytes(frame[4:8])
            route = header.route
            decode, handle = route.decode, route.handle
            request = decode(frame, len(header.raw))
        except (Unserved, MalformedMessage) as error:
            return _refusal(frame, error)

        call = Call(self._parts, self._session, header.version, header.client_id, now)
        exchange = _Exchange(header, correlation_id, call, len(frame))
        if self._quotas.clients is not None:
            handle = _throttled()(self._quotas.clients, route, call, len(frame))
        handled: Handled
        if intercept is None:
            handled = handle(request, call)
        else:
            handled = intercept(partial(_await_handler, handle), request, call)
        if isinstance(handled, Delayed):
            self._last_waiting, handled.callback = (route, call), exchange.complete
            return exchange
        if handled is None or isinstance(handled, Response):
            return exchange.frame(handled)
        self._last_waiting = route, call
        return exchange.frame_later(handled)

    def _read_header(self, frame: memoryview) -> _Header:
        if len(frame) < REQUEST_START.size:
            raise Hangup(f"it sent a frame of {len(frame)} bytes, too short for a request")
        key, version, _ = REQUEST_START.unpack_from(frame)
        route = route_for(key, version)
        parsed, size = read_request_header(frame, 0, route.flexible_request)
        traffic, tags = self._traffic[route.api], b"\0" if route.flexible_response else b""
        header = _Header(bytes(frame[:size]), route, version, parsed.client_id or "", traffic, tags)
        self._header = header if size <= MAX_KEPT_HEADER_BYTES else None
        return header

    def may_overlap(self, frame: memoryview) -> bool:
        if self._last_waiting is None:
            return True
        route, call = self._last_waiting
        return call.overlaps and len(frame) > 1 and frame[0] << 8 | frame[1] == route.api

    def end(self) -> None:
        self._session.closed = True
        while self._session.on_close:
            self._session.on_close.pop()()


def _refusal(frame: memoryview, error: Unserved | MalformedMessage) -> Reply:
    key, _, correlation_id = REQUEST_START.unpack_from(frame)
    if isinstance(error, MalformedMessage):
        raise Hangup(f"it sent a malformed {ApiKey(key).name} request: {error}")
    if key != ApiKey.API_VERSIONS:
        raise Hangup(str(error))
    # In the layout of version 0, so that any client can read it and try lower.
    header = write_response_header(correlation_id, flexible=False)
    own = ApiVersion(ApiKey.API_VERSIONS, *SERVED[ApiKey.API_VERSIONS])
    return route_for(key, 0).frame(
        header, ApiVersionsResponse(ErrorCode.UNSUPPORTED_VERSION, [own])
    )


@cache
def _throttled() -> Callable[..., Handler]:
    from broker.requests.throttle import throttled

    return throttled


async def _await_handler(handle: Handler, request: Request, call: Call) -> Response | None:
    handled = handle(request, call)
    if isinstance(handled, Delayed):
        return await handled.result()
    return await handled if isinstance(handled, Coroutine) else handled
