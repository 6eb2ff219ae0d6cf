"""How often each IP address may connect."""

import asyncio
from collections.abc import Callable, Iterable
from time import monotonic
from typing import cast

from broker.config.settings import Settings
from broker.metadata.quotas import Quota
from broker.quotas.entities import CONNECTIONS, IP, plain_address
from broker.quotas.token_bucket import Buckets, burst_seconds
from broker.runtime.throttling import Throttling

MAX_HELD = 32  # refused connections, each of which takes a descriptor


class ConnectionQuotas:
    def __init__(self, settings: Settings, throttling: Throttling) -> None:
        self._longest_hold = settings.quota_window_size_seconds
        self._burst_seconds = burst_seconds(settings.quota_window_num, self._longest_hold)
        self._throttling = throttling
        self._rates: dict[str | None, float] = {}
        self._buckets = Buckets()
        self._held = 0

    def adopt(self, quotas: Iterable[Quota]) -> None:
        self._rates = {
            (name := quota.entity[IP]) and plain_address(name): quota.rates[CONNECTIONS]
            for quota in quotas
        }

    def guard(self, serve: Callable[[], asyncio.BaseProtocol]) -> asyncio.BaseProtocol:
        """What takes a new connection, and hands it to `serve()` if its address is within quota."""
        return _Arrival(self._lets_in, serve)

    def _lets_in(self, transport: asyncio.Transport) -> bool:
        """As in Kafka, one too many is closed after a while, which slows a client's retries."""
        address = plain_address((transport.get_extra_info("peername") or ("0.0.0.0",))[0])
        if not (rate := self._rates.get(address) or self._rates.get(None)):
            return True
        bucket = self._buckets.filled(address, rate, self._burst_seconds, monotonic())
        if bucket.tokens >= 1:
            bucket.take(1)
            return True
        seconds = min((1 - bucket.tokens) / rate, self._longest_hold)
        seconds = seconds if self._held < MAX_HELD else 0
        self._throttling.add(CONNECTIONS, seconds)
        self._held += 1
        asyncio.get_running_loop().call_later(seconds, self._close, transport)
        return False

    def _close(self, transport: asyncio.Transport) -> None:
        self._held -= 1
        transport.abort()


class _Arrival(asyncio.Protocol):
    """Comes before TLS, so that a refused connection costs no handshake."""

    def __init__(
        self,
        lets_in: Callable[[asyncio.Transport], bool],
        serve: Callable[[], asyncio.BaseProtocol],
    ) -> None:
        self._lets_in, self._serve = lets_in, serve

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._lets_in(self._transport):
            transport.set_protocol(protocol := self._serve())
            protocol.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._transport.pause_reading()
