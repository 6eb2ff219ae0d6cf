"""The transaction coordinator: records each decision, and then writes the markers that it needs."""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from broker.coordinators.runtime.coordinator import Coordinator
from broker.coordinators.runtime.machine import Outcome, Producer
from broker.coordinators.runtime.shard import Shard
from broker.coordinators.transactions.machine import TransactionMachine
from broker.coordinators.transactions.markers import LocalMarkerWriter, MarkerWriter
from broker.coordinators.transactions.state import MAX_EPOCH
from broker.metadata.image import Image
from broker.metadata.producer_ids import COUNTERS, FIRST_ID_SINCE_RESTORE
from broker.metadata.topics import TRANSACTIONS_TOPIC
from broker.replicas.partition import Partition
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.records.markers import Marker
from protocol.topic_partition import TopicPartition

R = TypeVar("R")
TransactionShard = Shard[TransactionMachine]


class TransactionCoordinator(Coordinator[TransactionMachine]):
    def __init__(self, services: Services) -> None:
        super().__init__(services, TRANSACTIONS_TOPIC, self._new_machine)
        self.local_markers = LocalMarkerWriter(services.partitions, services.clock)
        self._markers: MarkerWriter = self.local_markers
        self._finishing: set[str] = set()
        self._resumed: asyncio.Event | None = None  # while it is waiting
        self._log = RateLimitedLog()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Holds requests back, so that the coordinator's logs stand still for a moment."""
        resumed = self._resumed = asyncio.Event()
        try:
            yield
        finally:
            self._resumed = None
            resumed.set()

    async def init_producer(self, name: str, timeout_ms: int, claimed: Producer) -> Producer:
        """Fence the id's earlier holders, abort what they left open, and give the next epoch."""
        _check_name(name)
        settings = self.services.metadata.image.config.settings
        if not 0 < timeout_ms <= settings.transaction_max_timeout_ms:
            raise KafkaError(ErrorCode.INVALID_TRANSACTION_TIMEOUT)
        shard = await self.settled_shard(name)
        machine, spare_id = shard.machine, None
        await _commit(shard, machine.fence(name, claimed, shard.now()))
        await self._finish(shard, name)
        if machine.needs_producer_id(name):
            spare_id = await self.services.controller.next_producer_id()
        outcome = machine.init_producer(name, timeout_ms, claimed, spare_id, shard.now())
        return await _commit(shard, outcome)

    async def add_partitions(
        self, name: str, producer: Producer, partitions: Iterable[TopicPartition]
    ) -> None:
        shard = await self.settled_shard(name)
        await _commit(shard, shard.machine.add_partitions(name, producer, partitions, shard.now()))

    async def end(self, name: str, producer: Producer, commit: bool) -> None:
        """Returns once the result is durable and, unless a partition is failing, visible."""
        shard = await self.settled_shard(name)
        await _commit(shard, shard.machine.end(name, producer, commit, shard.now()))
        await self._finish(shard, name)

    async def end_epoch(self, name: str, producer: Producer, commit: bool) -> Producer:
        """`end` under version 2, which gives the id and the epoch for the next transaction."""
        shard = await self.settled_shard(name)
        raised = await _commit(shard, shard.machine.end_epoch(name, producer, commit, shard.now()))
        await self._finish(shard, name)
        if raised.epoch < MAX_EPOCH:
            return raised
        spare_id = await self.services.controller.next_producer_id()
        return await _commit(shard, shard.machine.rotate(name, producer, spare_id))

    async def add_or_verify(
        self, name: str, producer: Producer, targets: Collection[TopicPartition], add: bool
    ) -> set[TopicPartition]:
        """For an id that is coordinated here. Returns those that are not in its transaction."""
        if add:
            await self.add_partitions(name, producer, targets)
            return set()
        _check_name(name)
        return (await self.shard_for(name)).machine.verify(name, producer, targets)

    async def before_write(
        self, name: str, producer: Producer, partitions: Collection[Partition], add: bool
    ) -> set[TopicPartition]:
        """`add_or_verify` wherever the id is coordinated, for partitions that are led here.

        A caller that then writes at once cannot be overtaken by the marker, which would leave its
        transaction open for ever.
        """
        # Under version 2 that marker may be the previous transaction's, so the client asks again.
        overtaken = ErrorCode.CONCURRENT_TRANSACTIONS if add else ErrorCode.INVALID_TXN_STATE
        with ExitStack() as stack:
            for partition in partitions:
                stack.enter_context(partition.verifications.asking(producer.id, overtaken))
            return await self._ask_coordinator(name, producer, [p.key for p in partitions], add)

    async def settled_shard(self, name: str) -> TransactionShard:
        """The id's shard, after finishing what Kafka would have the client wait for."""
        _check_name(name)
        if self._resumed:
            await self._resumed.wait()
        shard = await self.shard_for(name)
        await self._finish(shard, name)
        return shard

    def name_of(self, producer_id: int) -> str | None:
        """The transactional id that has the producer id, if its shard is loaded."""
        for shard in self._shards.values():
            for name, transaction in shard.machine.transactions.items():
                if transaction.producer.id == producer_id:
                    return name
        return None

    async def _ask_coordinator(
        self, name: str, producer: Producer, targets: Collection[TopicPartition], add: bool
    ) -> set[TopicPartition]:
        return await self.add_or_verify(name, producer, targets, add)

    def _new_machine(self, _index: int) -> TransactionMachine:
        metadata, workers = self.services.metadata, self.services.workers
        return TransactionMachine(
            lambda: metadata.image.config.settings.transactional_id_expiration_ms,
            lambda name: workers.spawn(self._finish_overdue(name)),
            metadata.image.rows(COUNTERS).get(FIRST_ID_SINCE_RESTORE, 0),
        )

    async def _finish_overdue(self, name: str) -> None:
        try:
            await self.settled_shard(name)
        except KafkaError as error:
            self._log.warning("transaction not completed", transactional_id=name, cause=str(error))

    async def _finish(self, shard: TransactionShard, name: str) -> None:
        """One attempt at a prepared transaction's markers. The machine calls for any others."""
        machine = shard.machine
        transaction = machine.transactions.get(name)
        # One attempt at a time: a marker that came late would end the next transaction.
        if transaction is None or not transaction.is_prepared or name in self._finishing:
            return
        self._finishing.add(name)
        try:
            await shard.commit(Outcome(None))  # no marker before the decision is durable
            marker = Marker(transaction.commits, shard.partition.leader_epoch)
            targets = machine.unmarked(name)
            results = await self._markers.write(transaction.producer, marker, targets)
            done = [target for target, code in results.items() if self._is_final(target, code)]
            if failed := {str(each): results[each].name for each in targets.difference(done)}:
                self._log.warning("markers not written", transactional_id=name, partitions=failed)
            if self._resumed:
                await self._resumed.wait()
            await shard.commit(machine.markers_written(name, done, shard.now()))
        except KafkaError as error:
            self._log.warning("transaction not completed", transactional_id=name, cause=str(error))
        finally:
            self._finishing.remove(name)

    def _is_final(self, target: TopicPartition, code: ErrorCode) -> bool:
        """A partition that is gone, or has seen a later epoch, will never take this marker."""
        if code in (ErrorCode.NONE, ErrorCode.INVALID_PRODUCER_EPOCH):
            return True
        return not partition_exists(self.services.metadata.image, target)


def partition_exists(image: Image, target: TopicPartition) -> bool:
    topic = image.topics.get(target[0])
    return topic is not None and 0 <= target[1] < len(topic.partitions)


def _check_name(name: str) -> None:
    if not name:
        raise KafkaError(ErrorCode.INVALID_REQUEST)


async def _commit(shard: TransactionShard, outcome: Outcome[R]) -> R:
    try:
        return await shard.commit(outcome)
    except KafkaError as error:
        if error.code == ErrorCode.MESSAGE_TOO_LARGE:  # producers would take it for their batch
            raise KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, error.message) from error
        raise
