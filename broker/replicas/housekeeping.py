"""The small jobs that a broker repeats for as long as it runs."""

from collections.abc import Awaitable, Callable

import structlog
from msgspec.structs import replace

from broker.metadata.image import Image
from broker.metadata.store import MAX_KEYS_PER_WRITE, Changes
from broker.metadata.topics import DELETED_TOPICS
from broker.replicas.partition import Partition
from broker.requests.parts import Node
from broker.runtime.periodic import PeriodicJob
from protocol.uuids import uuid_from_text
from storage.fs.folder import OpenFiles
from storage.recovery.repair import prepare_repair

log = structlog.get_logger()

DISK_CHECK_MS = 500
RETRY_MS = 5_000
TIDY_MS = 30_000


class Housekeeping:
    def __init__(self, node: Node, open_files: OpenFiles) -> None:
        self._node = node
        self._open_files = open_files
        self._checkpointed_watermarks = -1

    def start(self) -> None:
        node = self._node
        settings = node.config.settings  # none of these intervals changes while the broker runs
        checkpoint_ms = min(
            settings.log_flush_offset_checkpoint_interval_ms,
            settings.log_flush_start_offset_checkpoint_interval_ms,
        )
        watermarks_ms = settings.replica_high_watermark_checkpoint_interval_ms
        producers_ms = settings.producer_id_expiration_check_interval_ms
        transactions_ms = settings.transaction_remove_expired_transaction_cleanup_interval_ms
        self._repeat("disk check", self._check_disks, DISK_CHECK_MS)
        self._repeat("repair", self._repair, RETRY_MS)
        self._repeat("tidy", self._tidy, TIDY_MS)
        self._repeat("checkpoint", node.partitions.checkpoint, checkpoint_ms)
        self._repeat("high watermark checkpoint", self._checkpoint_watermarks, watermarks_ms)
        self._repeat("producer expiry", node.expire_producers, producers_ms)
        self._repeat(
            "group expiry", node.groups.sweep, settings.offsets_retention_check_interval_ms
        )
        self._repeat("transaction expiry", node.transactions.sweep, transactions_ms)

    def _repeat(self, name: str, work: Callable[[], Awaitable[None]], interval_ms: int) -> None:
        self._node.workers.spawn(PeriodicJob(name, work, lambda: interval_ms).run())

    async def _check_disks(self) -> None:
        for volume in self._node.partitions.volumes:
            volume.check()

    async def _checkpoint_watermarks(self) -> None:
        total = sum(partition.log.high_watermark for partition in self._node.partitions.all())
        if total != self._checkpointed_watermarks:
            await self._node.partitions.checkpoint()
            self._checkpointed_watermarks = total

    async def _repair(self) -> None:
        if not all(volume.full for volume in self._node.partitions.volumes):
            await self._node.partitions.retry()
        for coordinator in (self._node.groups, self._node.transactions):
            await coordinator.shards()  # loads any that an election left behind

    async def _tidy(self) -> None:
        self._open_files.close_idle()
        for partition in self._node.partitions.all():
            if partition.online and not partition.cutting:
                partition.log.rest()
                if prepare_repair(partition.log):
                    await self._rebuild_indexes(partition)
        await self._node.metadata.change(self._settled_deletions)

    async def _rebuild_indexes(self, partition: Partition) -> None:
        async with partition.maintenance:
            if partition.online and (job := prepare_repair(partition.log)):
                await self._node.workers.run(job.run)
                for path in job.finish():
                    log.warning("rebuilt index", partition=partition.name, file=path)
                for damage in job.damage:
                    log.error("damaged segment", partition=partition.name, cause=damage.message)
                partition.request_flush()

    def _settled_deletions(self, image: Image) -> Changes:
        """Sign off on deleted topics whose files are gone. The last broker removes the row."""
        node, changes = self._node, dict[str, bytes | None]()
        for row, deletion in image.rows(DELETED_TOPICS).items():
            if node.node_id in deletion.holders and not node.partitions.holds(
                uuid_from_text(row), deletion.name
            ):
                others = tuple(each for each in deletion.holders if each != node.node_id)
                if others:
                    changes |= DELETED_TOPICS.put(row, replace(deletion, holders=others))
                else:
                    changes |= DELETED_TOPICS.delete(row)
                if image.clustered and len(changes) == MAX_KEYS_PER_WRITE:
                    break
        return changes
