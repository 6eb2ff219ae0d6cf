"""Starts a new replica of a tiered topic at its leader's last point, so it copies only the rest."""

import asyncio
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

import structlog

from broker.bucket.backup import Backup
from broker.cleanup.erasing import ERASE_JOBS
from broker.metadata.bucket import PURGES
from broker.replicas.partition import Partition
from protocol.errors import KafkaError
from storage.directory.truncation import Reopening, restart_at
from storage.fs.folder import File
from storage.log.epochs import EPOCHS_FILE, EpochStart, format_epochs
from storage.log.log import Log
from storage.remote.pieces import SegmentCopy
from storage.remote.points import LogCopy, LogEnd
from storage.remote.tiered import TieredSegment
from storage.segment.segment import LOG, SNAPSHOT, file_name

logger = structlog.get_logger()

PATIENCE_SECONDS = 60  # then it copies everything from its leader


class NewReplicas:
    def __init__(self, backup: Backup) -> None:
        self._backup, self._services = backup, backup.services
        self._waiting: set[Partition] = set()
        self._tried_in: WeakKeyDictionary[Partition, int] = WeakKeyDictionary()  # a leader epoch

    def holds_back(self, partition: Partition) -> bool:
        """Whether a follower must wait with fetching. This starts what it waits for."""
        if partition in self._waiting:
            return True
        if not self._is_new(partition) or self._tried_in.get(partition) == partition.leader_epoch:
            return False
        if not self._waiting:
            self._services.workers.spawn(self._fill_all())
        self._waiting.add(partition)
        self._tried_in[partition] = partition.leader_epoch
        return True

    def _is_new(self, partition: Partition) -> bool:
        image, log = self._services.metadata.image, partition.log
        if not log.config.tiered or self._services.partitions.node_id in partition.state.in_sync:
            return False
        # Until an erase is over, a point may hold the key.
        is_erasing = bool(image.rows(ERASE_JOBS)) or bool(image.rows(PURGES))
        return partition.online and not (log.size or is_erasing)

    async def _fill_all(self) -> None:
        while self._waiting:
            leader = next(iter(self._waiting)).state.leader
            partitions = [each for each in self._waiting if each.state.leader == leader]
            try:
                with suppress(KafkaError, TimeoutError):
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        logs = await self._backup.logs_of(leader)
                    for each in partitions:
                        if copy := logs.get(each.log.id):
                            await self._fill(each, copy)
            finally:
                self._waiting.difference_update(partitions)

    async def _fill(self, partition: Partition, copy: LogCopy) -> None:
        log, workers = partition.log, self._services.workers
        segments = [each for each in copy.segments.values() if each.size]
        async with partition.maintenance:
            if not (copy.end and segments and self._is_new(partition)):
                return
            async with partition.cutting_back():
                try:
                    first = segments[0].base_offset
                    emptying = restart_at(partition.directory, partition.key, log, first)
                    await workers.sync(emptying.run)
                    emptying.finish()
                    await workers.sync(partial(write_tiered_log, log, copy.end, segments))
                    reopening = Reopening(log)
                    await workers.sync(reopening.run)
                    reopening.finish()
                except BaseException as error:
                    partition.fail(error)
                    raise
                log.high_watermark = log.end_offset
                log.raise_start_offset(copy.end.start_offset)
                log.cleaner_offset = copy.end.cleaner_offset if log.config.compact else None
        partition.request_flush()
        logger.info("log begun from the bucket", partition=partition.name, end=log.end_offset)


def write_tiered_log(log: Log, end: LogEnd, segments: list[SegmentCopy]) -> None:
    """A start drops all `.remote` files while the first has an empty `.log` beside it."""
    folder, empty = log.folder, log.segments[0]
    for copy in segments:
        segment = TieredSegment(folder, copy)
        segment.file.save(copy)
        segment.save_aborts()
    folder.replace(EPOCHS_FILE, format_epochs(tuple(EpochStart(*each) for each in end.epochs)))
    folder.replace(file_name(end.end_offset, SNAPSHOT), end.producers)
    for index in (empty.offset_index, empty.time_index):
        index.file.unlink()
    folder.sync()
    File(folder, empty.file.name).rename(file_name(end.end_offset, LOG))
    folder.sync()
