"""The TLS and the SASL login that a listener requires before it serves a connection."""

import asyncio
from functools import partial

from broker.config.loading import StaticConfig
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
from broker.security.tls import Tls
from broker.security.tls_layer import TlsLayer


class Guard:
    def __init__(self, static: StaticConfig, endpoint: Endpoint) -> None:
        """Raises StartupError."""
        settings = ListenerSettings(static, endpoint)
        self._tls = Tls(settings) if settings.has_tls else None
        self._sasl = Sasl(settings) if settings.has_sasl else None
        self.authenticates = bool(self._sasl or (self._tls and self._tls.requires_certificate))

    async def prepare(self, metadata: Metadata) -> None:
        self._metadata = metadata
        if self._sasl:
            await self._sasl.add_own_users(metadata)

    def wrap(self, pool: ConnectionPool, connection: Connection) -> asyncio.BaseProtocol:
        if self._tls is None:
            return connection
        return self._tls.wrap(connection, partial(pool.report, connection))

    def handler_for(
        self, dispatcher: Dispatcher, session: Session, transport: asyncio.Transport
    ) -> FrameHandler:
        if self._sasl:
            return SaslGate(dispatcher, session, self._sasl, self._metadata)
        if isinstance(transport, TlsLayer) and self._tls and (name := self._tls.principal_of):

            def identify(certificate: bytes) -> None:
                session.principal = name(certificate)

            transport.on_certificate = identify
        return dispatcher
