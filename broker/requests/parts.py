"""One running broker, as its request handlers see it."""

from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any

from broker.cleanup.cleanup import Cleanup
from broker.config.effective import EffectiveConfig
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.network.pool import ConnectionPool
from broker.replicas.fetch_sessions import FetchSessions
from broker.runtime.traffic import ApiTraffic
from broker.security.access import Authorizer
from broker.services import Services
from protocol.api_keys import ApiKey
from protocol.codec import Response

# Is given a request's handler, the request and its call, and stands in for the handler.
Interceptor = Callable[[Any, Any, Any], Coroutine[Any, Any, Response | None]]


class Node:
    def __init__(
        self, services: Services, cluster_id: str, transactions: TransactionCoordinator
    ) -> None:
        self.services = services
        self.clock = services.clock
        self.workers = services.workers
        self.metadata = services.metadata
        self.controller = services.controller
        self.partitions = services.partitions
        self.cluster_id = cluster_id
        self.node_id: int = self.config.settings.node_id
        self.authorizer: Authorizer | None = None
        self.intercept: Interceptor | None = None
        self.traffic = defaultdict[ApiKey, ApiTraffic](ApiTraffic)
        self.connections = ConnectionPool(services.workers)
        self.fetch_sessions = FetchSessions()
        self.groups = GroupCoordinator(services)
        self.transactions = transactions
        self.cleanup = Cleanup(services)
        self.cleanup.transaction_name = self.transactions.name_of

    @property
    def config(self) -> EffectiveConfig:
        return self.metadata.image.config

    async def expire_producers(self) -> None:
        expiration_ms = self.config.settings.producer_id_expiration_ms
        for partition in self.partitions.all():
            if partition.log.producers.by_id:
                partition.log.expire_producers(expiration_ms)
