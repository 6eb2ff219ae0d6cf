"""The port of the HTTP API. aiohttp is loaded when the first caller arrives, and serves it."""

import asyncio
import errno
import importlib
import socket
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack

import structlog

from broker.admin.token import Tokens
from broker.config.listeners import split_address
from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.config.settings import Settings
from broker.network import addresses, sockets
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from broker.security.status import SecurityStatus

log = structlog.get_logger()


class AdminListener:
    """Bound at once, so that a busy port stops start-up before any file changes."""

    def __init__(self, static: StaticConfig, reloader: Reloader, status: SecurityStatus) -> None:
        """Raises StartupError."""
        self._static, self._reloader, settings = static, reloader, static.settings
        self._tls: Callable[[asyncio.Protocol], asyncio.BaseProtocol] | None = None
        self.url: str | None = None
        self._host = ""
        self._testing = settings.cordwood_testing
        self._sockets: list[socket.socket] = []
        self._loading: asyncio.Task[None] | None = None
        self._serving = AsyncExitStack()
        if address := split_address(settings.cordwood_admin_listener):
            self._host = address[0]
            if settings.cordwood_admin_ssl_keystore_location:
                from broker.admin.https import https

                self._tls = https(static, reloader, status)
            self._sockets = _bind(*address, settings)
        if self._sockets:
            host = "localhost" if self._host in addresses.WILDCARDS else self._host
            port = self._sockets[0].getsockname()[1]
            scheme = "https" if self._tls else "http"
            self.url = f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"

    async def start(self, workers: Workers, parts: Mapping[type, object]) -> None:
        """Raises StartupError."""
        if not self._sockets:
            return
        exposed = not all(addresses.is_loopback(each.getsockname()[0]) for each in self._sockets)
        tokens = Tokens(self._static, exposed, self._reloader)

        def first_caller() -> None:
            self._stop_watching()  # callers wait in the socket's backlog
            self._loading = workers.spawn(self._serve(parts, workers, tokens))

        for each in self._sockets:
            asyncio.get_running_loop().add_reader(each.fileno(), first_caller)

    async def close(self) -> None:
        if self._loading:
            await asyncio.wait([self._loading])
        else:
            self._stop_watching()
        await self._serving.aclose()
        for each in self._sockets:
            each.close()

    def _stop_watching(self) -> None:
        for each in self._sockets:
            asyncio.get_running_loop().remove_reader(each.fileno())

    async def _serve(self, parts: Mapping[type, object], workers: Workers, tokens: Tokens) -> None:
        try:
            app = await workers.run(lambda: importlib.import_module("broker.admin.app"))
            await self._serving.enter_async_context(
                app.serving(
                    parts, workers, self._testing, self._sockets, self._host, tokens, self._tls
                )
            )
        finally:
            for each in self._sockets:  # aiohttp has copies; if it failed, callers are refused
                each.close()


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
