"""The transactional ids of one partition of `__transaction_state`.

    Empty, Complete* --add_partitions--> Ongoing --end, fence, timeout--> Prepare*
    Prepare* --markers_written, once all are--> Complete* --init_producer--> Empty

The prepare record is the point of no return. From then on the machine keeps asking for the
markers, through `markers_overdue`, until it hears that all are written. A request that is
refused raises KafkaError and changes nothing.

Under version 2 of the protocol every end raises the epoch, so that a request of one transaction
cannot be taken for part of the next. Each EndTxn says by its own version which it wants.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from broker.coordinators.runtime.machine import Change, Delivery, Now, Outcome, Producer
from broker.coordinators.transactions import records
from broker.coordinators.transactions.state import (
    MAX_EPOCH,
    NO_PRODUCER,
    Status,
    Transaction,
    next_epoch,
)
from protocol.errors import ErrorCode, KafkaError
from protocol.records.markers import Marker
from protocol.records.record import Record
from protocol.topic_partition import TopicPartition

RETRY_MS = 250  # between attempts to write markers, or the abort of a transaction that timed out


class TransactionMachine:
    def __init__(
        self,
        id_expiration_ms: Callable[[], int],
        markers_overdue: Callable[[str], object],
        first_id_since_restore: int = 0,
    ) -> None:
        self._id_expiration_ms = id_expiration_ms
        self._markers_overdue = markers_overdue
        self._first_id_since_restore = first_id_since_restore
        self._transactions: dict[str, Transaction] = {}
        # The rest is not stored, and is lost with the leadership.
        self._deadlines: dict[str, int] = {}
        self._retries: dict[str, tuple[Producer, Producer]] = {}  # the last claim, and its answer
        self._marked: dict[str, set[TopicPartition]] = {}

    @property
    def transactions(self) -> Mapping[str, Transaction]:
        return self._transactions

    def needs_producer_id(self, name: str) -> bool:
        current = self._transactions.get(name)
        return current is None or current.is_out_of_epochs or self._is_restored(current)

    def fence(self, name: str, claimed: Producer, now: Now) -> Outcome[None]:
        """Abort the transaction, if any, that stands in the way of `init_producer`."""
        current = self._transactions.get(name)
        if current is None or current.status is not Status.ONGOING:
            return Outcome(None)
        # As in Kafka, the claimed epoch is judged only after the abort.
        if claimed.id not in (NO_PRODUCER.id, current.producer.id):
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        return Outcome(None, [_abort_and_fence(name, current, now)])

    def init_producer(
        self, name: str, timeout_ms: int, claimed: Producer, spare_id: int | None, now: Now
    ) -> Outcome[Producer]:
        """Give out the next epoch. `claimed` is what the caller holds already, or NO_PRODUCER."""
        current = self._transactions.get(name)
        if current is None:
            producer = _first_epoch(spare_id)
        else:
            producer = self._successor(name, current, claimed, spare_id)
            if claimed == NO_PRODUCER:
                self._retries.pop(name, None)
            else:
                self._retries[name] = claimed, producer
        fresh = Transaction(producer, timeout_ms, now.wall_ms)
        return Outcome(producer, [records.stored(name, fresh)])

    def add_partitions(
        self, name: str, producer: Producer, partitions: Iterable[TopicPartition], now: Now
    ) -> Outcome[None]:
        current = self._writable(name, producer)
        grown = current.partitions.union(partitions)
        if current.is_idle:
            current = replace(
                current, status=Status.ONGOING, started_ms=now.real_ms, predecessor=None
            )
            self._deadlines[name] = now.monotonic_ms + current.timeout_ms
        elif grown == current.partitions:
            return Outcome(None)
        ongoing = replace(current, partitions=grown, updated_ms=now.wall_ms)
        return Outcome(None, [records.stored(name, ongoing)])

    def verify(
        self, name: str, producer: Producer, partitions: Iterable[TopicPartition]
    ) -> set[TopicPartition]:
        """Those of the partitions that are not in the producer's open transaction."""
        return set(partitions) - self._writable(name, producer).partitions

    def end(self, name: str, producer: Producer, commit: bool, now: Now) -> Outcome[None]:
        current = self._held_by(name, producer)
        if current.status is Status.ONGOING:
            return Outcome(None, [_prepare(name, current, commit, now)])
        if current.status is Status.EMPTY or current.commits != commit:
            raise KafkaError(ErrorCode.INVALID_TXN_STATE)
        if current.is_prepared:
            raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
        return Outcome(None)  # a repeat of the request that ended it

    def end_epoch(self, name: str, producer: Producer, commit: bool, now: Now) -> Outcome[Producer]:
        """`end` under version 2. If the epoch that it gives is MAX_EPOCH, `rotate` must follow."""
        current = self._transactions.get(name)
        if current and producer == current.predecessor:  # a repeat, or the broker has aborted it
            if current.commits != commit:
                raise KafkaError(ErrorCode.INVALID_TXN_STATE)
            if current.is_prepared:
                raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
            return Outcome(current.producer)
        current = self._writable(name, producer)
        raised = _with_next_epoch(current)
        if not current.is_idle:
            return Outcome(raised.producer, [_prepare(name, raised, commit, now)])
        if commit:
            raise KafkaError(ErrorCode.INVALID_TXN_STATE)
        # The producer cannot know whether a write of its own began one, or is still on its way.
        aborted = replace(
            raised, status=Status.COMPLETE_ABORT, updated_ms=now.wall_ms, started_ms=now.real_ms
        )
        return Outcome(raised.producer, [records.stored(name, aborted)])

    def rotate(self, name: str, producer: Producer, spare_id: int) -> Outcome[Producer]:
        """Give a new id to the producer that has ended its last epoch."""
        current = self._transactions.get(name)
        if current is None or current.predecessor != producer:
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        if current.is_prepared:  # the markers need the old id
            raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
        if current.producer.id != producer.id:
            return Outcome(current.producer)
        rotated = replace(current, producer=Producer(spare_id, 0))
        return Outcome(rotated.producer, [records.stored(name, rotated)])

    def unmarked(self, name: str) -> frozenset[TopicPartition]:
        """The transaction's partitions, less those known to have their marker."""
        return self._transactions[name].partitions.difference(self._marked.get(name, ()))

    def markers_written(
        self, name: str, partitions: Iterable[TopicPartition], now: Now
    ) -> Outcome[None]:
        """Note markers of a prepared transaction, and complete it if they were the last."""
        current = self._transactions[name]
        self._marked.setdefault(name, set()).update(partitions)
        self._deadlines[name] = now.monotonic_ms + RETRY_MS  # replaying the completion clears it
        if self.unmarked(name):
            return Outcome(None)
        rotated = Producer(current.next_producer_id, 0)
        complete = Transaction(
            producer=current.producer if rotated.id == NO_PRODUCER.id else rotated,
            timeout_ms=current.timeout_ms,
            updated_ms=now.wall_ms,
            status=Status.COMPLETE_COMMIT if current.commits else Status.COMPLETE_ABORT,
            started_ms=current.started_ms,
            predecessor=current.predecessor,
        )
        return Outcome(None, [records.stored(name, complete)])

    def replay(self, record: Record, producer_id: int) -> None:
        name = records.read_key(record.key or b"")
        if name is None:
            return
        if record.value is None:
            self._transactions.pop(name, None)
            self._retries.pop(name, None)
            self._come_to_rest(name)
        elif transaction := records.read_value(record.value):
            self._transactions[name] = transaction
            if transaction.is_idle:
                self._come_to_rest(name)

    def replay_marker(self, producer_id: int, marker: Marker) -> None:
        """No transaction writes to this topic."""

    def resume(self, now: Now) -> None:
        for name, transaction in self._transactions.items():
            if transaction.is_prepared:
                self._deadlines[name] = now.monotonic_ms
            elif transaction.status is Status.ONGOING:
                age_ms = max(now.real_ms - transaction.started_ms, 0)
                self._deadlines[name] = now.monotonic_ms + transaction.timeout_ms - age_ms

    def next_deadline(self) -> int | None:
        return min(self._deadlines.values(), default=None)

    def expire(self, now: Now) -> Outcome[None]:
        due = (name for name, at in self._deadlines.items() if at <= now.monotonic_ms)
        name = min(due, key=self._deadlines.__getitem__, default=None)
        if name is None:
            return Outcome(None)
        current = self._transactions[name]
        if current.is_idle:  # the record that was to start it could not be written
            del self._deadlines[name]
            return Outcome(None)
        changes = [] if current.is_prepared else [_abort_and_fence(name, current, now)]
        self._deadlines[name] = now.monotonic_ms + RETRY_MS
        return Outcome(None, changes, [Delivery(self._markers_overdue, name)])

    def sweep(self, now: Now) -> Sequence[Change]:
        horizon_ms = now.wall_ms - self._id_expiration_ms()
        return [
            records.tombstone(name)
            for name, transaction in self._transactions.items()
            if transaction.is_idle and transaction.updated_ms <= horizon_ms
        ]

    def _is_restored(self, transaction: Transaction) -> bool:
        """The next epochs of an id from a backup may have been given out after the backup."""
        return transaction.producer.id < self._first_id_since_restore

    def _come_to_rest(self, name: str) -> None:
        self._deadlines.pop(name, None)
        self._marked.pop(name, None)

    def _held_by(self, name: str, producer: Producer) -> Transaction:
        current = self._transactions.get(name)
        if current is None or current.producer.id != producer.id:
            raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
        if current.producer.epoch != producer.epoch:
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        return current

    def _writable(self, name: str, producer: Producer) -> Transaction:
        current = self._held_by(name, producer)
        if current.is_prepared:
            raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
        return current

    def _successor(
        self, name: str, current: Transaction, claimed: Producer, spare_id: int | None
    ) -> Producer:
        held = current.producer
        is_retry = claimed == current.predecessor or self._retries.get(name) == (claimed, held)
        if not is_retry and claimed.id not in (NO_PRODUCER.id, held.id):
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        if not current.is_idle:
            raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
        if is_retry and held.epoch < MAX_EPOCH and not self._is_restored(current):
            return held
        if not is_retry and claimed not in (NO_PRODUCER, held):
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        if self.needs_producer_id(name):
            return _first_epoch(spare_id)
        return next_epoch(held)


def _with_next_epoch(current: Transaction) -> Transaction:
    """The markers carry that epoch, which shuts the old one out of every partition."""
    return replace(current, producer=next_epoch(current.producer), predecessor=current.producer)


def _abort_and_fence(name: str, current: Transaction, now: Now) -> Change:
    return _prepare(name, _with_next_epoch(current), False, now)


def _prepare(name: str, current: Transaction, commit: bool, now: Now) -> Change:
    status = Status.PREPARE_COMMIT if commit else Status.PREPARE_ABORT
    return records.stored(name, replace(current, status=status, updated_ms=now.wall_ms))


def _first_epoch(spare_id: int | None) -> Producer:
    if spare_id is None:  # the need arose while the caller was waiting
        raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)
    return Producer(spare_id, 0)
