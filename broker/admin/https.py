"""TLS on the admin port, by the same code as on a Kafka listener."""

import asyncio
from collections.abc import Callable

from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.config.settings import Endpoint
from broker.runtime.errors import StartupError
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.security.listener_settings import ListenerSettings
from broker.security.status import ADMIN_PORT, SecurityStatus
from broker.security.tls import Tls

BUFFER_BYTES = 64 << 10

_PREFIX = "cordwood.admin."


def https(
    static: StaticConfig, reloader: Reloader, status: SecurityStatus
) -> Callable[[asyncio.Protocol], asyncio.BaseProtocol]:
    """What puts TLS in front of a connection. Raises StartupError."""
    tls = Tls(_Settings(static, Endpoint(ADMIN_PORT, "SSL", "", 0)), reloader, status)
    buffer, log = memoryview(bytearray(BUFFER_BYTES)), RateLimitedLog()

    def report(reason: str) -> None:
        log.warning("HTTP connection closed", reason=reason)

    return lambda inner: tls.wrap(_Buffered(inner, buffer), report)


class _Settings(ListenerSettings):
    """The port has keys of its own, and takes nothing from those of the Kafka listeners."""

    def text(self, key: str, mechanism: str | None = None) -> str:
        return self._static.texts.get(_PREFIX + key, "none" if key == "ssl.client.auth" else "")

    def refusal(self, key: str, problem: str, mechanism: str | None = None) -> StartupError:
        key = _PREFIX + key
        problem = problem.replace("ssl.key.password", "ssl.keystore.password")
        problem = problem.replace("ssl.keystore.password", f"{_PREFIX}ssl.keystore.password")
        return StartupError(f"{self._static.origin_of(key)}: {key} {problem}")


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
