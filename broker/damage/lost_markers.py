"""Ends the transactions that a loss has left open, as their coordinator's log says they ended."""

from functools import partial

import structlog
from msgspec.structs import replace

from broker.coordinators.runtime.shard import Shard
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.coordinators.transactions.machine import TransactionMachine
from broker.coordinators.transactions.records import read_key, read_value
from broker.replicas.partition import Partition
from broker.runtime.workers import Workers
from protocol.records.markers import Marker, build_marker
from protocol.records.record import read_records
from protocol.topic_partition import TopicPartition
from storage.log.losses import Loss, save_losses

logger = structlog.get_logger()


async def end_undecided(
    partition: Partition, coordinator: TransactionCoordinator, *, patient: bool
) -> None:
    """As the leader. If `patient`, it waits out a transaction that another broker may yet end."""
    log = partition.log
    for loss in log.losses:
        settled = loss
        for producer_id, first_offset in loss.undecided:
            outcomes, is_running = set[bool](), False
            if log.producers.open_transactions.get(producer_id) == first_offset:
                outcomes, is_running = await _ask(partition, producer_id, coordinator, patient)
            if is_running and False not in outcomes:
                continue
            if log.producers.open_transactions.get(producer_id) == first_offset:
                await _write_marker(partition, producer_id, outcomes == {True})
                if is_running or len(outcomes) != 1:
                    settled = replace(settled, aborted=(*settled.aborted, producer_id))
                    logger.error("outcome lost", partition=partition.name, producer_id=producer_id)
            settled = _without(settled, producer_id)
        if settled != loss:
            log.losses = tuple(settled if each == loss else each for each in log.losses)
            await coordinator.services.workers.sync(partial(save_losses, log.folder, log.losses))


def _without(loss: Loss, producer_id: int) -> Loss:
    return replace(loss, undecided=tuple(each for each in loss.undecided if each[0] != producer_id))


async def _ask(
    partition: Partition, producer_id: int, coordinator: TransactionCoordinator, patient: bool
) -> tuple[set[bool], bool]:
    """How it may have ended, True for a commit, and whether a marker may still be on its way."""
    services, workers = coordinator.services, coordinator.services.workers
    last_ms = partition.log.producers.by_id[producer_id].last_timestamp
    for shard in await coordinator.shards():
        for transaction in shard.machine.transactions.values():
            if transaction.producer.id == producer_id:
                outcomes = await _outcomes(shard, producer_id, partition.key, last_ms, workers)
                now = shard.machine.transactions.values()
                is_running = any(
                    each.producer.id == producer_id
                    and not each.is_idle
                    and partition.key in each.partitions
                    for each in now
                )
                return outcomes, is_running
    image = services.metadata.image
    age_ms = services.clock.now_ms() - last_ms
    may_run = image.clustered and age_ms < image.config.settings.transaction_max_timeout_ms
    return set(), patient and may_run


async def _outcomes(
    shard: Shard[TransactionMachine],
    producer_id: int,
    key: TopicPartition,
    since_ms: int,
    workers: Workers,
) -> set[bool]:
    """How the producer's transactions in the partition have ended since its last record there.

    The one that is wanted is among them. Empty if compaction or a loss may have removed any.
    """
    log = shard.partition.log
    first_offset = log.cleaner_offset or 0
    batches = log.batches(first_offset)

    def search() -> set[bool]:
        outcomes, is_whole = set(), not first_offset
        for record in (each for batch in batches for each in read_records(batch)):
            if record.key and record.value and read_key(record.key) is not None:
                if (found := read_value(record.value)) is None:
                    continue
                if found.updated_ms < since_ms:
                    is_whole = True
                elif found.is_prepared and found.producer.id == producer_id:
                    outcomes |= {found.commits} if key in found.partitions else set()
        return outcomes if is_whole else set()

    return set() if log.losses else await workers.run(search)


async def _write_marker(partition: Partition, producer_id: int, commits: bool) -> None:
    log = partition.log
    producer = log.producers.by_id[producer_id]
    marker = Marker(commits, max(producer.coordinator_epoch, 0))
    now_ms = log.timeline.clock.now_ms()
    partition.append_own(build_marker(producer_id, producer.epoch, marker, now_ms))
    await partition.synced()
