"""The parts of a broker that request handlers use, which they find at `call.parts`."""

from dataclasses import dataclass

from broker.config.effective import EffectiveConfig
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.share.coordinator import ShareCoordinator
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.metadata.controller import Controller
from broker.metadata.service import Metadata
from broker.quotas.switch import Quotas
from broker.registry.switch import Schemas
from broker.replicas.fetch_sessions import FetchSessions
from broker.replicas.manager import Partitions
from broker.runtime.health import Health
from broker.runtime.workers import Workers
from broker.security.access import Authorizer
from storage.clock import Clock


@dataclass(frozen=True, slots=True, kw_only=True)
class HandlerParts:
    """A part that can be switched off is None then, and is imported under TYPE_CHECKING."""

    cluster_id: str
    node_id: int
    clock: Clock
    workers: Workers
    metadata: Metadata
    controller: Controller
    partitions: Partitions
    fetch_sessions: FetchSessions
    schemas: Schemas
    groups: GroupCoordinator
    shares: ShareCoordinator
    transactions: TransactionCoordinator
    quotas: Quotas
    health: Health
    authorizer: Authorizer | None

    @property
    def config(self) -> EffectiveConfig:
        return self.metadata.image.config
