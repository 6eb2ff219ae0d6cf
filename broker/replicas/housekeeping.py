"""The small jobs that a broker repeats on its partitions: disk checks, retries and checkpoints."""

from msgspec.structs import replace

from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.store import MAX_KEYS_PER_WRITE, Changes
from broker.metadata.topics import DELETED_TOPICS
from broker.replicas.manager import Partitions
from broker.runtime.workers import Workers
from protocol.uuids import uuid_from_text
from storage.fs.folder import OpenFiles

DISK_CHECK_MS = 500
RETRY_MS = 5_000
TIDY_MS = 30_000


class Housekeeping:
    def __init__(
        self, metadata: Metadata, partitions: Partitions, workers: Workers, open_files: OpenFiles
    ) -> None:
        self._metadata = metadata
        self._partitions = partitions
        self._workers = workers
        self._open_files = open_files
        self._checkpointed_watermarks = -1

    def start(self) -> None:
        # None of these intervals changes while the broker runs.
        settings, repeat = self._metadata.image.config.settings, self._workers.repeat
        checkpoint_ms = min(
            settings.log_flush_offset_checkpoint_interval_ms,
            settings.log_flush_start_offset_checkpoint_interval_ms,
        )
        watermarks_ms = settings.replica_high_watermark_checkpoint_interval_ms
        producers_ms = settings.producer_id_expiration_check_interval_ms
        repeat("disk check", self._check_disks, DISK_CHECK_MS)
        repeat("repair", self._repair, RETRY_MS)
        repeat("tidy", self._tidy, TIDY_MS)
        repeat("checkpoint", self._partitions.checkpoint, checkpoint_ms)
        repeat("high watermark checkpoint", self._checkpoint_watermarks, watermarks_ms)
        repeat("producer expiry", self._expire_producers, producers_ms)

    async def _check_disks(self) -> None:
        for volume in self._partitions.volumes:
            volume.check()

    async def _checkpoint_watermarks(self) -> None:
        total = sum(partition.log.high_watermark for partition in self._partitions.all())
        if total != self._checkpointed_watermarks:
            await self._partitions.checkpoint()
            self._checkpointed_watermarks = total

    async def _expire_producers(self) -> None:
        self._partitions.expire_producers()

    async def _repair(self) -> None:
        if not all(volume.full for volume in self._partitions.volumes):
            await self._partitions.retry()

    async def _tidy(self) -> None:
        for file in self._open_files.close_idle():
            await self._workers.sync(file.sync_before_close)
        for partition in self._partitions.all():
            if partition.online and not partition.cutting:
                partition.log.rest()
        await self._metadata.change(self._settled_deletions)

    def _settled_deletions(self, image: Image) -> Changes:
        """Sign off on deleted topics whose files are gone. The last broker removes the row."""
        node_id, changes = image.config.settings.node_id, dict[str, bytes | None]()
        for row, deletion in image.rows(DELETED_TOPICS).items():
            if node_id in deletion.holders and not self._partitions.holds(
                uuid_from_text(row), deletion.name
            ):
                others = tuple(each for each in deletion.holders if each != node_id)
                if others:
                    changes |= DELETED_TOPICS.put(row, replace(deletion, holders=others))
                else:
                    changes |= DELETED_TOPICS.delete(row)
                if image.clustered and len(changes) == MAX_KEYS_PER_WRITE:
                    break
        return changes
