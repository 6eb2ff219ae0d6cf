"""The sockets that clients connect to, and what each new connection is given."""

import asyncio
import errno
import resource
import socket
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import structlog

from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.config.settings import Endpoint, Settings
from broker.metadata.brokers import Address
from broker.metadata.image import Image
from broker.metadata.quotas import QUOTAS
from broker.metadata.service import Metadata
from broker.network import addresses, sockets
from broker.network.connection import Connection
from broker.network.frame_handler import FrameHandler
from broker.network.pool import ConnectionPool, Limits
from broker.quotas.switch import Quotas
from broker.requests.context import Session
from broker.requests.dispatch import Dispatcher
from broker.runtime.errors import StartupError
from broker.security.status import SecurityStatus

if TYPE_CHECKING:
    from broker.requests.guard import Guard

log = structlog.get_logger()

# For threads, SQLite, listeners, and files that replies hold open.
SPARE_DESCRIPTORS = 128
# uvloop accepts one connection for each server in a turn of the loop. That is too few for a busy
# broker: clients that give up waiting connect again, and the queue never drains.
SERVERS_PER_SOCKET = 8
GOODBYE_SECONDS = 2.0

DispatcherFactory = Callable[[Session], Dispatcher]


class Listeners:
    """Bound at once, so that a busy port or a bad key stops start-up before any file changes."""

    def __init__(self, static: StaticConfig, reloader: Reloader, status: SecurityStatus) -> None:
        self._settings = settings = static.settings
        self._guards = {
            each: _guard(static, each, reloader, status)
            for each in settings.endpoints
            if each.protocol != "PLAINTEXT"
        }
        self._sockets: dict[Endpoint, list[socket.socket]] = {}
        self._servers: list[asyncio.Server] = []
        self._gateways = addresses.default_gateways()
        self._pool: ConnectionPool | None = None
        for endpoint in settings.endpoints:
            self._sockets[endpoint] = _bind(endpoint, settings)

    @property
    def urls(self) -> list[str]:
        return [
            f"{each.name}://{_host_and_port(each.host, self._port(each))}" for each in self._sockets
        ]

    @property
    def advertised(self) -> dict[str, Address]:
        """What other brokers tell their clients about this one."""
        return {
            each.name: Address(_fixed_host(each) or socket.getfqdn(), self._advertised_port(each))
            for each in self._sockets
        }

    def guard_like(self, name: str | None) -> "Guard | None":
        """That of the named listener, or else of the first that keeps most out."""
        guards = [each for each in self._guards.values() if not name or each.name == name.upper()]
        return max(
            guards,
            key=lambda each: (each.authenticates, bool(each.tls), bool(each.sasl)),
            default=None,
        )

    async def start(
        self,
        pool: ConnectionPool,
        dispatcher_for: DispatcherFactory,
        metadata: Metadata,
        quotas: Quotas,
        open_files_limit: int,
    ) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        affordable = max(descriptors - open_files_limit - SPARE_DESCRIPTORS, descriptors // 4)
        self._pool = pool
        pool.limit(_limits(metadata.image.config.settings, affordable))

        def follow_settings(previous: Image, image: Image) -> None:
            pool.limit(_limits(image.config.settings, affordable))
            if image.differs(previous, QUOTAS):  # their waits were worked out from the old ones
                pool.unmute_all()

        metadata.listeners.append(follow_settings)
        for guard in self._guards.values():
            await guard.prepare(metadata, pool)
        loop = asyncio.get_running_loop()
        for endpoint, bound in self._sockets.items():
            self._warn_if_open(endpoint)
            accept = partial(_accept, quotas, partial(self._serve, pool, dispatcher_for, endpoint))
            backlog = self._settings.socket_listen_backlog_size
            for each in bound * SERVERS_PER_SOCKET:
                self._servers.append(
                    await loop.create_server(accept, sock=each.dup(), backlog=backlog)
                )

    async def close(self) -> None:
        for server in self._servers:
            server.close()
        for bound in self._sockets.values():
            for each in bound:
                each.close()
        if self._pool is not None:
            await self._pool.close(GOODBYE_SECONDS)

    def _warn_if_open(self, endpoint: Endpoint) -> None:
        guard = self._guards.get(endpoint)
        hosts = [each.getsockname()[0] for each in self._sockets[endpoint]]
        if not (guard and guard.authenticates) and not all(map(addresses.is_loopback, hosts)):
            log.warning("listening beyond loopback without authentication", listener=endpoint.name)

    def _serve(
        self, pool: ConnectionPool, dispatcher_for: DispatcherFactory, endpoint: Endpoint
    ) -> asyncio.BaseProtocol:
        def handler_for(transport: asyncio.Transport) -> FrameHandler:
            return self._handler_for(dispatcher_for, endpoint, transport, connection)

        connection = Connection(pool, handler_for)
        guard = self._guards.get(endpoint)
        return guard.wrap(connection) if guard else connection

    def _handler_for(
        self,
        dispatcher_for: DispatcherFactory,
        endpoint: Endpoint,
        transport: asyncio.Transport,
        connection: Connection,
    ) -> FrameHandler:
        peer = addresses.plain_host((transport.get_extra_info("peername") or ("0.0.0.0",))[0])
        if addresses.is_loopback(peer):
            sockets.stop_pacing(transport.get_extra_info("socket"))
        host = _fixed_host(endpoint)
        if host is None:
            local = addresses.plain_host(transport.get_extra_info("sockname")[0])
            host = addresses.host_for(peer, local, self._gateways)
        session = Session(endpoint, peer, host, self._advertised_port(endpoint), connection.mute)
        guard = self._guards.get(endpoint)
        dispatcher = dispatcher_for(session)
        return guard.handler_for(dispatcher, session, transport) if guard else dispatcher

    def _port(self, endpoint: Endpoint) -> int:
        return endpoint.port or self._sockets[endpoint][0].getsockname()[1]

    def _advertised_port(self, endpoint: Endpoint) -> int:
        return endpoint.advertised_port or self._port(endpoint)


def _accept(quotas: Quotas, serve: Callable[[], asyncio.BaseProtocol]) -> asyncio.BaseProtocol:
    return quotas.connections.guard(serve) if quotas.connections else serve()


def _guard(
    static: StaticConfig, endpoint: Endpoint, reloader: Reloader, status: SecurityStatus
) -> "Guard":
    from broker.requests.guard import Guard

    return Guard(static, endpoint, reloader, status)


def _bind(endpoint: Endpoint, settings: Settings) -> list[socket.socket]:
    options = sockets.SocketOptions(
        settings.socket_listen_backlog_size,
        settings.socket_send_buffer_bytes,
        settings.socket_receive_buffer_bytes,
    )
    try:
        return sockets.listen(endpoint.host, endpoint.port, options)
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        where = _host_and_port(endpoint.host, endpoint.port)
        raise StartupError(f"Cannot listen on {where} (listeners): {cause}") from None


def _fixed_host(endpoint: Endpoint) -> str | None:
    return endpoint.advertised_host or (
        None if endpoint.host in addresses.WILDCARDS else endpoint.host
    )


def _host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _limits(settings: Settings, affordable: int) -> Limits:
    return Limits(
        min(settings.max_connections, affordable),
        settings.max_connections_per_ip,
        settings.connections_max_idle_ms,
        settings.queued_max_request_bytes,
    )
