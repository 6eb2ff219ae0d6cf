"""Builds the bucket's parts, and hooks them into the broker's."""

from functools import partial

from broker.bucket.backup import Backup
from broker.bucket.healing import heal
from broker.bucket.new_replicas import NewReplicas
from broker.bucket.tiering import Tiering
from broker.bucket.upkeep import Upkeep
from broker.cleanup.cleanup import Cleanup
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.replicas.bucket_hooks import BucketHooks
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.services import Services
from storage.remote.cache import PieceCache
from storage.remote.errors import BucketError
from storage.remote.pieces import Piece, read_run
from storage.remote.tiered import CACHES


def build_backup(
    services: Services, transactions: TransactionCoordinator, cleanup: Cleanup, cluster_id: str
) -> Backup:
    """Start it once the broker has entered its cluster."""
    backup, partitions, log = (
        Backup(services, transactions, cluster_id),
        services.partitions,
        RateLimitedLog(),
    )

    def read(run: list[Piece]) -> list[memoryview]:
        try:
            return read_run(backup.bucket, cluster_id, run)
        except BucketError as error:
            log.error("tiered records not read", cause=str(error))
            raise

    cache = PieceCache(read, backup.settings.cordwood_bucket_cache_bytes)
    CACHES[partitions.volumes[0].directory.folder.open_files] = cache
    tiering = Tiering(backup, cleanup.removals)
    partitions.bucket = BucketHooks(
        heal=partial(heal, backup),
        has_copy=tiering.has_copy,
        make_room=tiering.make_room,
        holds_back=NewReplicas(backup).holds_back,
    )
    services.health.checks.append(backup.status.reasons)
    services.metrics.sources.append(backup.status.metrics)
    cleanup.erasing.bucket = backup.status
    Upkeep(backup, tiering).start()
    tiering.start()
    return backup
