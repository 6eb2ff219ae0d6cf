"""One running broker, as its request handlers see it."""

from broker.config.effective import EffectiveConfig
from broker.fetching.sessions import FetchSessions
from broker.groups.coordinator import GroupCoordinator
from broker.maintenance.cleanup import Cleanup
from broker.security.access import Authorizer
from broker.services import Services
from broker.transactions.coordinator import TransactionCoordinator


class Node:
    def __init__(self, services: Services, cluster_id: str) -> None:
        self.services = services
        self.clock = services.clock
        self.workers = services.workers
        self.metadata = services.metadata
        self.controller = services.controller
        self.partitions = services.partitions
        self.cluster_id = cluster_id
        self.node_id: int = self.config.settings.node_id
        self.authorizer: Authorizer | None = None
        self.fetch_sessions = FetchSessions()
        self.groups = GroupCoordinator(services)
        self.transactions = TransactionCoordinator(services)
        self.cleanup = Cleanup(services)
        self.cleanup.transaction_name = self.transactions.name_of

    @property
    def config(self) -> EffectiveConfig:
        return self.metadata.image.config
