"""The port of the HTTP API. aiohttp is loaded when the first caller arrives, and serves it."""

import importlib
import socket
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

import structlog

from broker.admin.token import Tokens
from broker.config.listeners import split_address
from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.config.settings import Settings
from broker.network.http_port import HttpPort
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from broker.security.status import SecurityStatus

log = structlog.get_logger()

SETTING = "cordwood.admin.listener"


class AdminListener:
    def __init__(self, static: StaticConfig, reloader: Reloader, status: SecurityStatus) -> None:
        """Raises StartupError."""
        self._static, self._reloader, settings = static, reloader, static.settings
        self._tls = self._port = self.url = None
        if address := split_address(settings.cordwood_admin_listener):
            if settings.cordwood_admin_ssl_keystore_location:
                from broker.admin.https import tls_of

                self._tls = tls_of(static, reloader, status)
            self._port = _bind(*address, settings)
        if self._port:
            self.url = f"{'https' if self._tls else 'http'}://{self._port.address}"

    async def start(self, workers: Workers, parts: Mapping[type, object]) -> None:
        """Raises StartupError."""
        if not (port := self._port):
            return
        tokens = Tokens(self._static, port.exposed, self._reloader)
        settings, wrap = self._static.settings, self._tls and self._tls.wrap

        async def load(sockets: Sequence[socket.socket]) -> AbstractAsyncContextManager[None]:
            app = await workers.run(lambda: importlib.import_module("broker.admin.app"))
            serving: AbstractAsyncContextManager[None] = await app.load(
                parts, workers, settings, sockets, port.host, tokens, wrap
            )
            return serving

        port.start(workers, load)

    async def close(self) -> None:
        if self._port:
            await self._port.close()


def _bind(host: str, port: int, settings: Settings) -> HttpPort | None:
    try:
        return HttpPort(host, port, SETTING)
    except StartupError as error:
        if "cordwood_admin_listener" in settings.model_fields_set:
            raise
        where, cause = settings.cordwood_admin_listener, str(error).rpartition(": ")[2]
        log.warning(f"no HTTP API; set {SETTING}", address=where, cause=cause)
        return None
