"""Sets damage aside while the broker runs, and accepts what is lost when an operator says so."""

import asyncio
from contextlib import suppress
from functools import partial

import structlog

from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.damage.lost_markers import end_undecided
from broker.replicas.manager import Partitions
from broker.replicas.opening import report_recovery
from broker.replicas.partition import Partition
from broker.runtime.periodic import PeriodicJob
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.topic_partition import TopicPartition
from storage.directory.truncation import Reopening
from storage.log.losses import Loss, save_losses
from storage.recovery.repair import prepare_repair

logger = structlog.get_logger()

# Fetches and coordinators tell of damage at once. What other readers meet is noticed this often.
LOOK_MS = 5_000


class Repairs:
    def __init__(
        self, partitions: Partitions, transactions: TransactionCoordinator, workers: Workers
    ) -> None:
        self._partitions, self._transactions, self._workers = partitions, transactions, workers
        self._job = PeriodicJob("repair", self._repair_all, lambda: LOOK_MS)
        self._working = asyncio.Lock()

    def start(self) -> None:
        self._partitions.on_damage = self._job.wake
        self._job.wake()
        self._workers.spawn(self._job.run())

    async def repair(self, partition: Partition) -> None:
        """Acts on whatever has been found wrong with it."""
        log = partition.log
        async with self._working:
            if prepare_repair(log):
                await self._rebuild_indexes(partition)
            if (
                log.damaged_segments
                and self._partitions.bucket
                and not partition.state.replicas[1:]
            ):
                await self._partitions.bucket.heal(partition)
            # On a full disk there is no room for the damaged bytes, so reads go on failing there.
            if log.damaged_segments and partition.online and not partition.volume.full:
                await self._set_aside(partition)
            if partition.leading and any(loss.undecided for loss in log.losses):
                await end_undecided(partition, self._transactions, patient=True)

    async def accept_loss(self, key: TopicPartition) -> tuple[Loss, ...]:
        """Returns what was accepted. Raises KafkaError."""
        async with self._working:
            await self._partitions.replace_missing(key)
            if (partition := self._partitions.get(*key)) is None:
                raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{key} is not open here.")
            log = partition.log
            if partition.missing_from is not None:
                message = f"{key} is about to copy its lost records from another replica."
                raise KafkaError(ErrorCode.INVALID_REQUEST, message)
            if partition.leading:
                await end_undecided(partition, self._transactions, patient=False)
            async with partition.maintenance:
                if accepted := log.losses:
                    await partition.journal.release(log.id)  # or a replay would show the gap anew
                    log.durability.rolled = True  # so the manifest no longer lists what is gone
                    await partition.flush()
                    try:
                        await self._workers.sync(partial(save_losses, log.folder, ()))
                    except OSError as error:
                        raise partition.storage_error(error) from error
                    log.losses = ()
        for loss in accepted:
            logger.warning("loss accepted", partition=partition.name, loss=str(loss))
        return accepted

    async def _repair_all(self) -> None:
        for partition in self._partitions.all():
            log = partition.log
            if log.losses or any(
                each.index_faults or each.checks.damaged_at is not None for each in log.segments
            ):
                with suppress(KafkaError):  # it is tried again, and `health` tells meanwhile
                    await self.repair(partition)

    async def _rebuild_indexes(self, partition: Partition) -> None:
        async with partition.maintenance:
            if partition.online and (job := prepare_repair(partition.log)):
                try:
                    await self._workers.run(job.run)
                    for path in job.finish():
                        logger.warning("rebuilt index", partition=partition.name, file=path)
                except OSError as error:
                    raise partition.storage_error(error) from error
                partition.request_flush()

    async def _set_aside(self, partition: Partition) -> None:
        log = partition.log
        for segment in log.damaged_segments:
            facts = {"file": segment.file.path, "position": segment.checks.damaged_at}
            logger.error("damaged segment", partition=partition.name, **facts)
        async with partition.maintenance:
            self._partitions.withhold(partition, True)
            async with partition.cutting_back():
                await self._reopen(partition)
            partition.request_flush()
        if partition.online and self._partitions.on_repaired:
            await self._partitions.on_repaired(partition)
        self._partitions.withhold(partition, False)

    async def _reopen(self, partition: Partition) -> None:
        if not partition.online:
            return
        log = partition.log
        known = log.losses
        try:
            if flush := log.prepare_flush(closing=True):
                await self._workers.sync(flush.run)
                flush.finish()
            job = Reopening(log)
            await self._workers.run(job.run)
            job.finish()
        except (OSError, KafkaError) as error:
            partition.fail(error)
        except BaseException:
            partition.fail(InterruptedError("stopped while setting damage aside"))
            raise
        else:
            report_recovery(partition.name, log, known)
