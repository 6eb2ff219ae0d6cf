"""One connection to a broker: sends a request, and waits for its response."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Protocol, TypeVar, cast

from protocol.api_keys import PRIVATE_APIS
from protocol.codec import Request, Response, decoder, frame_size
from protocol.errors import MalformedMessage
from protocol.header import read_response_header, request_frame, response_header_is_flexible
from protocol.messages.api_versions import ApiVersionsRequest, ApiVersionsResponse

R = TypeVar("R", bound=Response)

FIRST_BUFFER_BYTES = 64 << 10
MAX_RESPONSE_BYTES = 1 << 30


class AskPeer(Protocol):
    """Calls another broker of the cluster. Raises Unreachable."""

    def __call__(self, node_id: int, request: Request, kind: type[R]) -> Awaitable[R]: ...


class Unreachable(Exception):
    """The broker gave no usable answer. The request may have been carried out."""


class HungUp(Unreachable):
    """It closed the connection, as a listener does that expects another security protocol."""


class TlsFailed(Unreachable):
    def __init__(self, error: ssl.SSLError) -> None:
        super().__init__(getattr(error, "verify_message", None) or error.reason or error)


class LoginFailed(Unreachable):
    """One side did not accept the other's SASL credentials."""


class Unsupported(Unreachable):
    """It serves no version of the request that we know. Nothing was sent."""


class Connection(asyncio.BufferedProtocol):
    """One request at a time. A call that fails or is cancelled closes it."""

    def __init__(self, client_id: str, answer_seconds: float) -> None:
        self._client_id, self._answer_seconds = client_id, answer_seconds
        self._failure: Unreachable | None = None
        self._served = {int(ApiVersionsRequest.API_KEY): range(1)}
        # Until it has answered as a broker, a size is more likely the start of some other protocol.
        self._max_bytes = FIRST_BUFFER_BYTES
        self._buffer = memoryview(bytearray(FIRST_BUFFER_BYTES))
        self._filled = 0
        self._correlation_id = 0
        self._frame: asyncio.Future[memoryview] | None = None
        # When the login must be renewed, on the monotonic clock, and how.
        self.renewal: tuple[float, Callable[[Connection], Awaitable[None]]] | None = None

    @property
    def closed(self) -> bool:
        return self._failure is not None

    async def learn_versions(self) -> None:
        """The first call on each connection."""
        apis = (await self.call(ApiVersionsRequest(), ApiVersionsResponse)).api_keys
        self._served = {api.api_key: range(api.min_version, api.max_version + 1) for api in apis}
        self._served |= {int(key): range(1) for key in PRIVATE_APIS}
        self._max_bytes = MAX_RESPONSE_BYTES

    async def call(
        self,
        request: Request,
        kind: type[R],
        wait_seconds: float = 0,
        *,
        version: int | None = None,
        copy: bool = False,
    ) -> R:
        """`wait_seconds` is how long the request itself asks to be held.

        Without `copy`, the response's records are views that last until the next call.
        """
        if self._failure:
            raise self._failure
        if self.renewal and monotonic() >= self.renewal[0]:
            log_in, self.renewal = self.renewal[1], None
            await log_in(self)
        version, loop = self._version_for(request, version), asyncio.get_running_loop()
        self._correlation_id = (self._correlation_id + 1) & 0x7FFFFFFF
        sent = request_frame(request, version, self._correlation_id, self._client_id)
        self._frame, self._filled = loop.create_future(), 0
        self._transport.write(sent)
        seconds = wait_seconds + self._answer_seconds
        timer = loop.call_later(seconds, self.close, "no answer in time")
        try:
            frame = memoryview(bytes(await self._frame)) if copy else await self._frame
            flexible = response_header_is_flexible(type(request), version)
            correlation_id, body = read_response_header(frame, 0, flexible)
            if correlation_id != self._correlation_id:
                raise MalformedMessage("it is the response to another request")
            return decoder(kind, version)(frame, body)
        except BaseException as error:
            self.close()
            if isinstance(error, MalformedMessage):
                raise Unreachable(f"its answer makes no sense: {error}") from error
            raise
        finally:
            timer.cancel()

    def close(self, reason: str = "the connection was closed") -> None:
        self._fail(Unreachable(reason))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        # With TLS 1.3, a refused certificate shows only after the handshake.
        self._fail(TlsFailed(exc) if isinstance(exc, ssl.SSLError) else HungUp("it hung up"))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled < 4:
            return
        end = 4 + frame_size(self._buffer, 0)
        if self._frame is None or self._frame.done() or not self._filled <= end <= self._max_bytes:
            self._fail(HungUp("it does not answer as a broker does"))
            return
        if end >= len(self._buffer):
            larger = memoryview(bytearray(end + end // 4))
            larger[: self._filled] = self._buffer[: self._filled]
            self._buffer = larger
        if self._filled == end:
            self._frame.set_result(self._buffer[4:end])

    def _version_for(self, request: Request, wanted: int | None) -> int:
        served = self._served.get(request.API_KEY, ())
        for version in reversed(request.VERSIONS) if wanted is None else [wanted]:
            if version in served:
                return version
        raise Unsupported(f"it does not serve our {type(request).__name__}")

    def _fail(self, failure: Unreachable) -> None:
        if self._failure is None:
            self._failure = failure
            self._transport.abort()
            if self._frame and not self._frame.done():
                self._frame.set_exception(failure)
