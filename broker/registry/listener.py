"""The registry's port. Its server and the formats' libraries load when the first caller arrives."""

import importlib
import socket
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

import structlog

from broker.config.listeners import split_address
from broker.config.settings import Settings
from broker.network.http_port import HttpPort
from broker.registry.switch import Schemas
from broker.runtime.extras import require_extra
from broker.runtime.workers import Workers
from broker.security.access import Authorizer

if TYPE_CHECKING:
    from broker.security.sasl import Sasl
    from broker.security.tls import Tls

log = structlog.get_logger()

SETTING = "cordwood.registry.listener"


class Guard(Protocol):
    """The security of the Kafka listener that the registry follows."""

    tls: "Tls | None"
    sasl: "Sasl | None"
    authenticates: bool

    def count_failure(self, mechanism: str) -> None: ...


class RegistryListener:
    def __init__(self, settings: Settings, guard: Guard | None) -> None:
        """Raises StartupError."""
        require_extra("registry", SETTING)
        address = split_address(settings.cordwood_registry_listener)
        assert address is not None
        self._port, self._guard = HttpPort(*address, SETTING), guard
        self.url = f"{'https' if guard and guard.tls else 'http'}://{self._port.address}"
        if self._port.exposed and not (guard and guard.authenticates):
            log.warning("listening beyond loopback without authentication", listener=SETTING)

    def start(self, schemas: Schemas, authorizer: Authorizer | None, workers: Workers) -> None:
        async def load(sockets: Sequence[socket.socket]) -> AbstractAsyncContextManager[None]:
            app = await workers.run(lambda: importlib.import_module("broker.registry.app"))
            logins = app.Logins(self._guard, authorizer, workers)
            serving: AbstractAsyncContextManager[None] = app.serving(
                schemas.store, logins, self._port, sockets
            )
            return serving

        self._port.start(workers, load)

    async def close(self) -> None:
        await self._port.close()
