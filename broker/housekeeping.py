"""The small jobs that a broker repeats for as long as it runs."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from msgspec.structs import replace

from broker.config.settings import Settings
from broker.metadata.image import Image
from broker.metadata.store import MAX_KEYS_PER_WRITE, Changes
from broker.metadata.topics import DELETED_TOPICS
from broker.node import Node
from broker.replicas.partition import Partition
from protocol.errors import KafkaError
from protocol.uuids import uuid_from_text
from storage.fs.folder import OpenFiles
from storage.recovery.repair import prepare_repair

log = structlog.get_logger()

DISK_CHECK_MS = 500
RETRY_MS = 5_000
TIDY_MS = 30_000
SHORTEST_MS = 10


class Housekeeping:
    def __init__(self, node: Node, open_files: OpenFiles) -> None:
        self._node = node
        self._open_files = open_files
        self._checkpointed_watermarks = -1

    def start(self) -> None:
        jobs: list[tuple[Callable[[], Awaitable[None]], Callable[[Settings], int]]] = [
            (self._check_disks, lambda _: DISK_CHECK_MS),
            (self._repair, lambda _: RETRY_MS),
            (self._tidy, lambda _: TIDY_MS),
            (
                self._checkpoint_watermarks,
                lambda s: s.replica_high_watermark_checkpoint_interval_ms,
            ),
            (self._node.partitions.checkpoint, _checkpoint_interval),
            (self._node.expire_producers, lambda s: s.producer_id_expiration_check_interval_ms),
            (self._node.groups.sweep, lambda s: s.offsets_retention_check_interval_ms),
            (
                self._node.transactions.sweep,
                lambda s: s.transaction_remove_expired_transaction_cleanup_interval_ms,
            ),
        ]
        for job, interval_ms in jobs:
            self._node.workers.spawn(self._repeat(job, interval_ms))

    async def _repeat(
        self, job: Callable[[], Awaitable[None]], interval_ms: Callable[[Settings], int]
    ) -> None:
        while True:
            await asyncio.sleep(max(interval_ms(self._node.config.settings), SHORTEST_MS) / 1000)
            try:
                await job()
            except (KafkaError, OSError) as error:
                log.warning("housekeeping put off", job=job.__name__.strip("_"), cause=str(error))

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
                partition.flusher.request()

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


def _checkpoint_interval(settings: Settings) -> int:
    return min(
        settings.log_flush_offset_checkpoint_interval_ms,
        settings.log_flush_start_offset_checkpoint_interval_ms,
    )
