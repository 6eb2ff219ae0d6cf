"""This broker's registration in the cluster, and the lease that it hangs on."""

import asyncio
import math
import secrets
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import structlog
from msgspec.structs import replace

from broker.cluster.etcd import CALL_SECONDS, Etcd
from broker.cluster.etcd_errors import EtcdUnavailable
from broker.cluster.store import EtcdStore
from broker.metadata.brokers import MEMBERS, REGISTRATIONS, Address, Member, Registration
from broker.metadata.features import SUPPORTED
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.runtime.errors import StartupError
from broker.runtime.rate_limited_log import RateLimitedLog
from protocol.errors import KafkaError

log = structlog.get_logger()

RENEWALS_PER_SESSION = 6


async def wait_for_leases(metadata: Metadata, have_ended: Callable[[Image], bool]) -> bool:
    """Waits as long as the lease of a broker that has died can last."""
    session_ms = metadata.image.config.settings.broker_session_timeout_ms
    with suppress(TimeoutError):
        async with asyncio.timeout(3 * session_ms / 1000 + 5):
            while not have_ended(metadata.image):
                await metadata.next_image()
    return have_ended(metadata.image)


class BrokerLease:
    def __init__(self, etcd: Etcd, store: EtcdStore, metadata: Metadata) -> None:
        settings = metadata.image.config.settings
        self.node_id: int = settings.node_id
        self.incarnation = secrets.randbits(62)
        self.session_seconds: int = math.ceil(settings.broker_session_timeout_ms / 1000)
        self.lapsed_at = -math.inf  # when it last came back from losing its lease
        self.held_until = -math.inf  # nobody can take it for dead before this
        self._etcd, self._store, self._metadata = etcd, store, metadata
        self._member = Member(settings.broker_rack, SUPPORTED)
        self._registration = Registration(self.incarnation, rack=settings.broker_rack)
        self._log = RateLimitedLog()

    async def wait_for_node_id(self) -> None:
        """A predecessor that was killed keeps the node id until its lease runs out."""
        if not await wait_for_leases(self._metadata, lambda now: self.node_id not in now.brokers):
            raise StartupError(f"Another running broker has node.id {self.node_id}")

    async def register(self, addresses: dict[str, Address]) -> None:
        self._registration = replace(self._registration, addresses=addresses)
        await self._take_lease()
        await self._metadata.change(self._registering)

    async def announce_leaving(self) -> None:
        self._registration = replace(self._registration, leaving=True)
        await self._metadata.change(self._registering)

    async def revoke(self) -> None:
        if self._store.lease_id:
            with suppress(EtcdUnavailable):
                await self._etcd.call("lease/revoke", {"ID": str(self._store.lease_id)}, 1.0)

    async def keep_alive(self) -> None:
        """Runs until cancelled. It never waits for other metadata, which can be slow."""
        pause = self.session_seconds / RENEWALS_PER_SESSION
        while True:
            await asyncio.sleep(pause)
            try:
                lease, asked_at = {"ID": str(self._store.lease_id)}, monotonic()
                reply = await self._etcd.call("lease/keepalive", lease, 2 * pause)
                if int(reply.get("TTL", 0)) <= 0:
                    log.warning("lease lost, registering again")
                    await self._take_lease(2 * pause)
                else:
                    self.held_until = asked_at + self.session_seconds
            except EtcdUnavailable as error:
                self._log.warning("lease not renewed", cause=str(error))

    async def stay_registered(self) -> None:
        """Runs until cancelled, or until another broker has taken the node id."""
        while True:
            while self._is_registered(self._metadata.image):
                await self._metadata.next_image()
            try:
                self.lapsed_at = monotonic()
                await self._metadata.change(self._registering)
            except KafkaError:
                await asyncio.sleep(self.session_seconds / RENEWALS_PER_SESSION)

    def _is_registered(self, image: Image) -> bool:
        found = image.brokers.get(self.node_id)
        return found is not None and found.incarnation == self.incarnation

    async def _take_lease(self, seconds: float = CALL_SECONDS) -> None:
        reply = await self._etcd.call("lease/grant", {"TTL": self.session_seconds}, seconds)
        self._store.lease_id = int(reply["ID"])

    def _registering(self, image: Image) -> Changes:
        if self.node_id in image.brokers and not self._is_registered(image):
            raise StartupError(f"Another running broker has node.id {self.node_id}")
        member = MEMBERS.put(self.node_id, self._member)
        return member | REGISTRATIONS.put(self.node_id, self._registration)
