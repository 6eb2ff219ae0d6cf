"""The parts of a broker that its coordinators and background work are built on."""

from dataclasses import dataclass, field

from broker.metadata.controller import Controller
from broker.metadata.service import Metadata
from broker.quotas.switch import Quotas
from broker.replicas.manager import Partitions
from broker.runtime.health import Health
from broker.runtime.metrics import Metrics
from broker.runtime.workers import Workers
from storage.clock import Clock


@dataclass(frozen=True)
class Services:
    """The settings in force are `metadata.image.config.settings`."""

    clock: Clock
    workers: Workers
    metadata: Metadata
    controller: Controller
    partitions: Partitions
    quotas: Quotas
    health: Health = field(default_factory=Health)
    metrics: Metrics = field(default_factory=Metrics)
