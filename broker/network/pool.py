"""All open connections, what they share, and the limits on them."""

import asyncio
from collections import Counter
from time import monotonic
from typing import NamedTuple, Protocol

from broker.network.budget import Budget, Holder
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.workers import Workers, wait_at_most

SHARED_BUFFER_BYTES = 2 << 20


class Limits(NamedTuple):
    connections: int
    connections_per_ip: int
    idle_ms: int  # negative for no limit
    buffered_bytes: int


class Member(Holder, Protocol):
    peer_host: str
    last_active: float

    def finish(self) -> None: ...

    def abort(self) -> None: ...

    def unmute(self) -> None: ...


class ConnectionPool:
    def __init__(self, workers: Workers) -> None:
        self._limits = Limits(0, 0, -1, 0)
        self.workers = workers
        self.shared_buffer = memoryview(bytearray(SHARED_BUFFER_BYTES))
        self.budget = Budget()
        self._members: set[Member] = set()
        self._per_host = Counter[str]()
        self._emptied = asyncio.Event()
        self._log = RateLimitedLog()

    def __len__(self) -> int:
        return len(self._members)

    def limit(self, limits: Limits) -> None:
        self._limits = limits
        self.budget.limit = limits.buffered_bytes

    def drop_all(self) -> None:
        for member in list(self._members):
            member.abort()

    def unmute_all(self) -> None:
        for member in self._members:
            member.unmute()

    def add(self, member: Member) -> None:
        self._members.add(member)
        self._per_host[member.peer_host] += 1
        if len(self._members) > self._limits.connections:
            member.evict(
                f"max.connections or the open-file limit allows {self._limits.connections}"
            )
        elif self._per_host[member.peer_host] > self._limits.connections_per_ip:
            member.evict(f"max.connections.per.ip is {self._limits.connections_per_ip}")

    def release(self, member: Member) -> None:
        self._members.remove(member)
        self._per_host[member.peer_host] -= 1
        if not self._per_host[member.peer_host]:
            del self._per_host[member.peer_host]
        self.budget.forget(member)
        if not self._members:
            self._emptied.set()

    def report(self, member: Member, reason: str) -> None:
        self._log.warning("connection closed", client=member.peer_host, reason=reason)

    def report_failure(self, member: Member, error: Exception) -> None:
        self._log.error("request failed", client=member.peer_host, exc_info=error)

    async def close_idle(self) -> None:
        """Runs until cancelled."""
        while self._limits.idle_ms >= 0:
            patience = self._limits.idle_ms / 1000
            await asyncio.sleep(max(min(patience / 4, 30), 0.01))
            cutoff = monotonic() - patience
            for member in [each for each in self._members if each.last_active < cutoff]:
                member.abort()

    async def close(self, patience_seconds: float) -> None:
        """Lets the requests in progress finish, for a while."""
        for member in list(self._members):
            member.finish()
        if self._members:
            self._emptied.clear()
            await wait_at_most(patience_seconds, self._emptied.wait())
            self.drop_all()
