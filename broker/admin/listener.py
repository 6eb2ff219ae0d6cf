"""The admin port. It answers /healthz by itself, and loads aiohttp for the first other request."""

import asyncio
import errno
import importlib
import socket
from typing import TYPE_CHECKING, cast

import structlog

from broker.admin.token import token_for
from broker.config.listeners import split_address
from broker.config.settings import Settings
from broker.network import addresses, sockets
from broker.node import Node
from broker.runtime.errors import StartupError

if TYPE_CHECKING:
    from aiohttp.web import AppRunner

log = structlog.get_logger()

MAX_CONNECTIONS = 64
MAX_HEAD_BYTES = 64 << 10
HEAD_SECONDS = 10.0

_HEALTH_REQUEST = b"GET /healthz HTTP/1."
_REPLY = (
    b"HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s"
)


class AdminListener:
    """Bound at once, so that a busy port stops start-up before any file changes."""

    def __init__(self, settings: Settings) -> None:
        self.url: str | None = None
        self._host = ""
        self._sockets: list[socket.socket] = []
        self._servers: list[asyncio.Server] = []
        self._callers: set[_Caller] = set()
        self._runner: asyncio.Task[AppRunner] | None = None
        if address := split_address(settings.cordwood_admin_listener):
            self._host = address[0]
            self._sockets = _bind(*address, settings)
        if self._sockets:
            host = "localhost" if self._host in addresses.WILDCARDS else self._host
            port = self._sockets[0].getsockname()[1]
            self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def start(self, node: Node) -> None:
        """Raises StartupError."""
        if not self._sockets:
            return
        exposed = not all(addresses.is_loopback(each.getsockname()[0]) for each in self._sockets)
        self._node, self._token = node, token_for(node.config.static, exposed)
        loop = asyncio.get_running_loop()
        for each in self._sockets:
            self._servers.append(await loop.create_server(lambda: _Caller(self), sock=each.dup()))

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for each in self._sockets:
            each.close()
        for caller in list(self._callers):
            caller.transport.abort()
        if self._runner:
            await asyncio.wait([self._runner])
        if runner := self._loaded():
            await runner.cleanup()

    def admit(self, caller: "_Caller") -> bool:
        runner = self._loaded()
        served = len(runner.server.connections) if runner and runner.server else 0
        self._callers.add(caller)
        return len(self._callers) + served <= MAX_CONNECTIONS

    def forget(self, caller: "_Caller") -> None:
        self._callers.discard(caller)

    def hand_over(self, caller: "_Caller") -> None:
        """Gives the connection, with what has been read from it, to aiohttp."""

        def finish(_: object) -> None:
            runner, transport = self._loaded(), caller.transport
            if not (runner and runner.server):
                caller.answer(b"500 Internal Server Error", b"See the broker's log.\n")
            elif not transport.is_closing():
                self.forget(caller)
                handler = runner.server()
                transport.set_protocol(handler)
                handler.connection_made(transport)
                transport.resume_reading()
                handler.data_received(bytes(caller.received))

        self._runner = self._runner or self._node.workers.spawn(self._load())
        self._runner.add_done_callback(finish)

    async def _load(self) -> "AppRunner":
        module = await self._node.workers.run(lambda: importlib.import_module("broker.admin.app"))
        return cast("AppRunner", await module.start(self._node, self._host, self._token))

    def _loaded(self) -> "AppRunner | None":
        task = self._runner
        if task and task.done() and not task.cancelled() and not task.exception():
            return task.result()
        return None


class _Caller(asyncio.Protocol):
    """A connection, until the head of its first request has arrived."""

    def __init__(self, listener: AdminListener) -> None:
        self.received = bytearray()
        self._listener = listener

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._deadline = asyncio.get_running_loop().call_later(HEAD_SECONDS, self.transport.abort)
        if not self._listener.admit(self):
            self.answer(b"503 Service Unavailable", b"Too many connections.\n")

    def data_received(self, data: bytes) -> None:
        self.received += data
        if not self.received[:1].isupper():
            self.answer(b"400 Bad Request", b"This port speaks plain HTTP.\n")
        elif b"\n\r\n" not in self.received and b"\n\n" not in self.received:
            if len(self.received) > MAX_HEAD_BYTES:
                self.answer(b"431 Request Header Fields Too Large", b"The head is too large.\n")
        elif self.received.startswith(_HEALTH_REQUEST):
            self.answer(b"200 OK", b"ok\n")
        else:
            self._deadline.cancel()
            self.transport.pause_reading()
            self._listener.hand_over(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        self._listener.forget(self)

    def answer(self, status: bytes, body: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(_REPLY % (status, len(body), body))
            self.transport.close()


def _bind(host: str, port: int, settings: Settings) -> list[socket.socket]:
    try:
        return sockets.listen(host, port, sockets.SocketOptions())
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        where = settings.cordwood_admin_listener
        if "cordwood_admin_listener" in settings.model_fields_set:
            message = f"Cannot listen on {where} (cordwood.admin.listener): {cause}"
            raise StartupError(message) from None
        log.warning("no HTTP API; set cordwood.admin.listener", address=where, cause=cause)
        return []
