"""The limits that are set now. Each is None, and its module is not imported, while it is not."""

from typing import TYPE_CHECKING

from broker.config.kinds import LONG_MAX
from broker.metadata.image import Image
from broker.metadata.quotas import QUOTAS, Quota
from broker.metadata.service import Metadata
from broker.runtime.throttling import Throttling

if TYPE_CHECKING:
    from broker.quotas.clients import ClientQuotas
    from broker.quotas.connections import ConnectionQuotas
    from broker.quotas.replication import ReplicationThrottle, Side


class Quotas:
    __slots__ = ("clients", "connections", "follower", "leader", "throttling")

    def __init__(self, metadata: Metadata) -> None:
        self.clients: ClientQuotas | None = None
        self.connections: ConnectionQuotas | None = None
        self.leader: ReplicationThrottle | None = None
        self.follower: ReplicationThrottle | None = None
        self.throttling = Throttling()
        self._follow(None, metadata.image)
        metadata.listeners.append(self._follow)

    def _follow(self, previous: Image | None, image: Image) -> None:
        if previous is None or image.differs(previous, QUOTAS):
            quotas = image.rows(QUOTAS).values()
            self._limit_clients(image, [each for each in quotas if "ip" not in each.entity])
            self._limit_connections(image, [each for each in quotas if "ip" in each.entity])
        self.leader = self._replication(image, "leader", self.leader)
        self.follower = self._replication(image, "follower", self.follower)

    def _limit_clients(self, image: Image, quotas: list[Quota]) -> None:
        if quotas and self.clients is None:
            from broker.quotas.clients import ClientQuotas

            self.clients = ClientQuotas(image.config.settings)
        if self.clients is not None:
            self.clients.adopt(quotas)  # even none, for the requests that are in progress
        if not quotas:
            self.clients = None

    def _limit_connections(self, image: Image, quotas: list[Quota]) -> None:
        if not quotas:
            self.connections = None
            return
        from broker.quotas.connections import ConnectionQuotas

        if self.connections is None:
            self.connections = ConnectionQuotas(image.config.settings, self.throttling)
        self.connections.adopt(quotas)

    def _replication(
        self, image: Image, side: "Side", throttle: "ReplicationThrottle | None"
    ) -> "ReplicationThrottle | None":
        if image.config.settings.value_of(f"{side}.replication.throttled.rate") == LONG_MAX:
            return None
        from broker.quotas.replication import ReplicationThrottle

        throttle = throttle or ReplicationThrottle(side, self.throttling)
        throttle.adopt(image)
        return throttle
