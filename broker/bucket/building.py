"""Builds the bucket's parts, and hooks them into the broker's."""

from functools import partial

from broker.bucket.backup import Backup
from broker.bucket.healing import heal
from broker.bucket.upkeep import Upkeep
from broker.cleanup.cleanup import Cleanup
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.services import Services


def build_backup(
    services: Services, transactions: TransactionCoordinator, cleanup: Cleanup, cluster_id: str
) -> Backup:
    """Start it once the broker has entered its cluster."""
    backup = Backup(services, transactions, cluster_id)
    services.health.checks.append(backup.status.reasons)
    services.metrics.sources.append(backup.status.metrics)
    cleanup.erasing.bucket = backup.status
    if not services.metadata.image.clustered:  # where replicas do that
        services.partitions.heal = partial(heal, backup)
    Upkeep(backup).start()
    return backup
