"""Runs an aiohttp application with limits on its connections, and tells whose page is asking."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from broker.network.addresses import is_loopback
from broker.runtime.rate_limited_log import RateLimitedLog

HEAD_SECONDS = 10.0  # for a connection's first request
IDLE_SECONDS = 30.0
GOODBYE_SECONDS = 0.5
BUFFER_BYTES = 64 << 10
MAX_LINE_BYTES = 128 << 10  # a cursor of the admin API grows with its topic's partitions

# Puts TLS in front of a connection, and says to the second argument why it closes one.
WrapInTls = Callable[[asyncio.BufferedProtocol, Callable[[str], None]], asyncio.BaseProtocol]


@asynccontextmanager
async def serving(
    app: web.Application,
    sockets: Sequence[socket.socket],
    max_connections: int,
    wrap_in_tls: WrapInTls | None,
) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    silent: set[web.RequestHandler] = set()  # connections that have not made a request yet
    buffer, log = memoryview(bytearray(BUFFER_BYTES)), RateLimitedLog()

    def accept() -> asyncio.BaseProtocol:
        if runner.server is None or len(runner.server.connections) >= max_connections:
            return _OneTooMany()
        silent.add(connection := runner.server())
        loop.call_later(HEAD_SECONDS, close_if_silent, connection)
        return wrap_in_tls(_Buffered(connection, buffer), report) if wrap_in_tls else connection

    def report(reason: str) -> None:
        log.warning("HTTP connection closed", reason=reason)

    def close_if_silent(connection: web.RequestHandler) -> None:
        if connection in silent:
            silent.remove(connection)
            connection.force_close()

    @web.middleware
    async def note_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        silent.discard(request.protocol)
        return await handler(request)

    app.middlewares.insert(0, note_request)
    # It would print a traceback for each malformed request. Applications log their own faults.
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)
    runner = web.AppRunner(
        app,
        access_log=None,
        max_line_size=MAX_LINE_BYTES,
        auto_decompress=False,
        keepalive_timeout=IDLE_SECONDS,
        shutdown_timeout=GOODBYE_SECONDS,
    )
    await runner.setup()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        for each in sockets:
            stack.callback((await loop.create_server(accept, sock=each.dup())).close)
        yield


class _OneTooMany(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class _Buffered(asyncio.BufferedProtocol):
    """The TLS layer fills a buffer, and aiohttp takes bytes."""

    def __init__(self, inner: asyncio.Protocol, buffer: memoryview) -> None:
        self._inner, self._buffer = inner, buffer

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._inner.data_received(bytes(self._buffer[:nbytes]))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._inner.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()


def is_from_another_site(request: web.Request) -> bool:
    origin = request.headers.get("Origin")
    if origin is not None and origin.lower().partition("://")[2] != request.host.lower():
        return True
    follows_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    site = request.headers.get("Sec-Fetch-Site", "none")
    return site not in ("none", "same-origin") and not follows_link


def names_this_machine(request: web.Request, listener_host: str) -> bool:
    """Anyone can point a name of theirs at 127.0.0.1, and their page then has the same origin."""
    with suppress(ValueError):
        host = urlsplit(f"//{request.host}").hostname or ""
        return host in ("localhost", listener_host.lower()) or is_loopback(host)
    return False
