"""What a follower does to its own replica with each of its leader's answers."""

from collections.abc import Callable

import structlog

from broker.cluster.lost_offsets import forget_missing_offsets
from broker.replicas.partition import Partition
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import EpochEndOffset, FetchPartition, PartitionData
from protocol.records.batch import HEADER_SIZE, read_header
from storage.directory import truncation
from storage.directory.truncation import Truncation
from storage.log.producers import Producers
from storage.log.replicated import check_replicated
from storage.log.snapshots import format_snapshot
from storage.segment.segment import SNAPSHOT, file_name

logger = structlog.get_logger()


def next_fetch(partition: Partition, max_bytes: int) -> FetchPartition:
    log = partition.log
    log.epochs.drop_from(log.end_offset)  # an epoch in which it led, and wrote nothing
    last_epoch = log.epochs.epoch_at(log.end_offset - 1)
    return FetchPartition(
        partition.index,
        partition.leader_epoch,
        log.end_offset,
        last_epoch,
        log.start_offset,
        max_bytes,
    )


def append(partition: Partition, answer: PartitionData) -> None:
    """Raises KafkaError if the batches cannot be taken."""
    log = partition.log
    if not partition.online:
        raise partition.refusal()
    if isinstance(answer.records, memoryview) and answer.records:
        if partition.volume.full:
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, "the disk is full")
        for outcome in partition.append(check_replicated(answer.records, log.end_offset)):
            if isinstance(outcome, KafkaError):
                raise outcome
    log.high_watermark = max(log.high_watermark, min(answer.high_watermark, log.end_offset))
    if answer.log_start_offset > log.start_offset:
        log.raise_start_offset(min(answer.log_start_offset, log.high_watermark))


def starts_earlier(partition: Partition, answer: PartitionData) -> int | None:
    """An empty log that was begun inside a batch has to begin again where that batch does."""
    records, log = answer.records, partition.log
    if isinstance(records, memoryview) and len(records) >= HEADER_SIZE:
        base_offset = read_header(records).base_offset
        if base_offset < log.end_offset and not log.size:
            return base_offset
    return None


async def cut_back(partition: Partition, leaders: EpochEndOffset, workers: Workers) -> None:
    """Drop what the leader does not have. The next fetch shows whether that was all."""
    log = partition.log
    _, own_end = log.end_of_epoch(leaders.epoch)
    offset = leaders.end_offset if own_end < 0 else min(leaders.end_offset, own_end)
    await _truncate(partition, offset, workers)


async def truncate_to_missing(partition: Partition, workers: Workers) -> None:
    """Go back to where records were lost to damage, in order to copy them again."""
    if partition.missing_from is not None and await _truncate(
        partition, partition.missing_from, workers
    ):
        forget_missing_offsets(partition)


async def _truncate(partition: Partition, offset: int, workers: Workers) -> bool:
    log = partition.log
    logger.info("log cut back", partition=partition.name, old_end=log.end_offset, new_end=offset)
    return await _cut(
        partition,
        lambda: truncation.truncate_to(partition.directory, partition.key, log, offset),
        workers,
    )


async def restart(partition: Partition, offset: int, workers: Workers) -> None:
    logger.info("log begun anew", partition=partition.name, start_offset=offset)
    await _cut(
        partition,
        lambda: truncation.restart_at(partition.directory, partition.key, partition.log, offset),
        workers,
    )


async def adopt_producers(partition: Partition, producers: Producers, workers: Workers) -> None:
    """Tells an empty log of the producers that wrote before its start."""
    log, epoch, snapshot = partition.log, partition.leader_epoch, format_snapshot(producers)

    def save() -> None:
        log.folder.replace(file_name(log.end_offset, SNAPSHOT), snapshot)
        log.folder.sync()

    async with partition.maintenance:
        if partition.online and partition.leader_epoch == epoch and not log.size:
            async with partition.cutting_back():  # nothing may be appended meanwhile
                try:
                    await workers.sync(save)
                except OSError as error:
                    raise partition.storage_error(error) from error
                log.producers = producers


async def _cut(
    partition: Partition, plan: Callable[[], Truncation | None], workers: Workers
) -> bool:
    """False if a new leader came first."""
    epoch = partition.leader_epoch
    async with partition.maintenance:
        if partition.leader_epoch != epoch:
            return False
        async with partition.cutting_back():
            try:
                if partition.online and (job := plan()):
                    await workers.sync(job.run)
                    job.finish()
            except (OSError, KafkaError) as error:
                partition.fail(error)
            except BaseException:
                partition.fail(InterruptedError("stopped while cutting the log back"))
                raise
    return True
