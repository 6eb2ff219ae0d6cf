"""The TLS and the SASL login that a listener requires before it serves a connection."""

import asyncio
from functools import partial
from typing import cast

from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.config.settings import Endpoint
from broker.metadata.service import Metadata
from broker.network.connection import Connection
from broker.network.frame_handler import FrameHandler
from broker.network.pool import ConnectionPool
from broker.requests.context import Session
from broker.requests.dispatch import Dispatcher
from broker.requests.sasl_gate import SaslGate
from broker.security.listener_settings import ListenerSettings
from broker.security.sasl import Sasl
from broker.security.status import SecurityStatus
from broker.security.tls import Tls
from broker.security.tls_layer import TlsLayer


class Guard:
    def __init__(
        self, static: StaticConfig, endpoint: Endpoint, reloader: Reloader, status: SecurityStatus
    ) -> None:
        """Raises StartupError."""
        settings = ListenerSettings(static, endpoint)
        self.name, self._reloader, self._status = endpoint.name, reloader, status
        self.tls = Tls(settings, reloader, status) if settings.has_tls else None
        self.sasl = Sasl(settings) if settings.has_sasl else None
        self.authenticates = bool(self.sasl or (self.tls and self.tls.requires_certificate))

    async def prepare(self, metadata: Metadata, pool: ConnectionPool) -> None:
        self._pool = pool
        if self.sasl:
            await self.sasl.start(metadata, pool.workers, self._reloader)

    def wrap(self, connection: Connection) -> asyncio.BaseProtocol:
        if self.tls is None:
            return connection
        return self.tls.wrap(connection, partial(self._pool.report, connection))

    def handler_for(
        self, dispatcher: Dispatcher, session: Session, transport: asyncio.Transport
    ) -> FrameHandler:
        if self.sasl:
            close = partial(self._close, transport)
            return SaslGate(dispatcher, session, self.sasl, self.count_failure, close)
        if isinstance(transport, TlsLayer) and self.tls and (name := self.tls.principal_of):

            def identify(certificate: bytes) -> None:
                session.principal = name(certificate)

            transport.on_certificate = identify
        return dispatcher

    def count_failure(self, mechanism: str) -> None:
        self._status.failed_logins[self.name, mechanism] += 1

    def _close(self, transport: asyncio.Transport, reason: str) -> None:
        """Requests in progress are answered, so that no write is left in doubt."""
        if not transport.is_closing():
            connection = cast(Connection, transport.get_protocol())
            self._pool.report(connection, reason)
            connection.finish()
