"""What a log remembers of idempotent and transactional producers."""

from collections import deque
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import (
    CONTROL,
    NO_SEQUENCE,
    NO_TIMESTAMP,
    TRANSACTIONAL,
    BatchHeader,
)
from protocol.records.markers import Marker, read_marker
from storage.clock import Timeline
from storage.segment.segment import AbortedTransaction

REMEMBERED_BATCHES = 5  # a producer has at most this many requests in flight
SEQUENCE_MASK = 2**31 - 1


class RecentBatch(Struct, frozen=True, gc=False):
    first_sequence: int
    first_offset: int
    offset_delta: int
    timestamp: int

    @property
    def last_sequence(self) -> int:
        if self.first_sequence == NO_SEQUENCE:
            return NO_SEQUENCE
        return (self.first_sequence + self.offset_delta) & SEQUENCE_MASK

    @property
    def last_offset(self) -> int:
        return self.first_offset + self.offset_delta


class Producer(Struct):
    epoch: int
    batches: list[RecentBatch] = []  # of this epoch, oldest first
    last_sequence: int = NO_SEQUENCE
    last_timestamp: int = NO_TIMESTAMP
    coordinator_epoch: int = -1

    @property
    def last_data_offset(self) -> int:
        return self.batches[-1].last_offset if self.batches else -1


class ProducerSummary(NamedTuple):
    """For DescribeProducers and the cleaner. What is absent is -1."""

    producer_id: int
    epoch: int
    last_sequence: int
    last_data_offset: int
    last_timestamp: int
    coordinator_epoch: int
    transaction_first_offset: int


class Producers:
    """`check` decides and changes nothing; `record` follows once the batch is written."""

    __slots__ = ("_ending", "by_id", "open_transactions")

    def __init__(self) -> None:
        self.by_id: dict[int, Producer] = {}
        self.open_transactions: dict[int, int] = {}  # first offsets by producer id, oldest first
        # The first and marker offsets of transactions whose markers may not be committed yet.
        self._ending: deque[tuple[int, int]] | None = None

    def check(self, header: BatchHeader, from_client: bool, is_new: bool) -> RecentBatch | None:
        """Raises if the data batch must be refused. Returns the original of a duplicate.

        An unknown producer may go on at any sequence, unless it `is_new` here for certain.
        """
        producer_id, epoch = header.producer_id, header.producer_epoch
        producer = self.by_id.get(producer_id)
        expected = 0
        if producer is not None and epoch == producer.epoch:
            expected = (producer.last_sequence + 1) & SEQUENCE_MASK
            if from_client and header.base_sequence != expected:
                for batch in producer.batches:
                    if (
                        batch.first_sequence == header.base_sequence
                        and batch.offset_delta == header.last_offset_delta
                    ):
                        return batch
        transactional = header.attributes & TRANSACTIONAL
        if producer is None:
            if not is_new:
                return None
        elif epoch < producer.epoch:
            raise _stale_epoch(header, producer)
        if from_client and header.base_sequence != expected:
            raise KafkaError(
                ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
                f"Producer {producer_id} sent sequence {header.base_sequence} in epoch {epoch}, "
                f"where {expected} comes next",
            )
        if not transactional and producer_id in self.open_transactions:
            message = f"Producer {producer_id} wrote outside the transaction that it has open"
            raise KafkaError(ErrorCode.INVALID_TXN_STATE, message)
        return None

    def check_marker(self, header: BatchHeader, marker: Marker | None) -> None:
        producer = self.by_id.get(header.producer_id)
        if producer is None:
            return
        if header.producer_epoch < producer.epoch:
            raise _stale_epoch(header, producer)
        if marker and marker.coordinator_epoch < producer.coordinator_epoch:
            raise KafkaError(
                ErrorCode.TRANSACTION_COORDINATOR_FENCED,
                f"Coordinator epoch {marker.coordinator_epoch} of producer {header.producer_id} "
                f"is older than {producer.coordinator_epoch}",
            )

    def record(
        self, header: BatchHeader, offset: int, marker: Marker | None
    ) -> AbortedTransaction | None:
        """Takes in the batch written at `offset`. Returns the transaction that it aborts."""
        producer_id, epoch = header.producer_id, header.producer_epoch
        producer = self.by_id.get(producer_id)
        if producer is None:
            producer = self.by_id[producer_id] = Producer(epoch)
        elif epoch != producer.epoch:
            producer.epoch, producer.batches, producer.last_sequence = epoch, [], NO_SEQUENCE
        timestamp = producer.last_timestamp = header.max_timestamp
        attributes = header.attributes
        if attributes & CONTROL:
            if marker is None:
                return None
            producer.coordinator_epoch = marker.coordinator_epoch
            return self._end_transaction(producer_id, offset, marker.committed)
        sequence, delta, batches = header.base_sequence, header.last_offset_delta, producer.batches
        if sequence == NO_SEQUENCE:
            batches.clear()
            producer.last_sequence = NO_SEQUENCE
        else:
            producer.last_sequence = (sequence + delta) & SEQUENCE_MASK
            if len(batches) == REMEMBERED_BATCHES:
                del batches[0]
        batches.append(RecentBatch(sequence, offset, delta, timestamp))
        if attributes & TRANSACTIONAL:
            self.open_transactions.setdefault(producer_id, offset)
        return None

    def replay(self, header: BatchHeader, data: memoryview, at: int) -> AbortedTransaction | None:
        """`record` for any batch that has its offsets already, and lies in `data` at `at`."""
        if header.producer_id < 0:
            return None
        marker = None
        if header.attributes & CONTROL:
            with suppress(ValueError):  # one that does not parse ends nothing
                marker = read_marker(data[at : at + header.size])
        return self.record(header, header.base_offset, marker)

    def _end_transaction(
        self, producer_id: int, marker_offset: int, committed: bool
    ) -> AbortedTransaction | None:
        first_offset = self.open_transactions.pop(producer_id, None)
        if first_offset is None:
            return None
        if self._ending is None:
            self._ending = deque()
        self._ending.append((first_offset, marker_offset))
        if committed:
            return None
        stable_offset = next(iter(self.open_transactions.values()), marker_offset + 1)
        return AbortedTransaction(producer_id, first_offset, marker_offset, stable_offset)

    def has_open_transaction(self, producer_id: int, epoch: int) -> bool:
        return producer_id in self.open_transactions and self.by_id[producer_id].epoch == epoch

    def stable_offset(self, high_watermark: int) -> int:
        """The lowest offset at or below the high watermark whose outcome is not settled."""
        stable = high_watermark
        if self.open_transactions:
            stable = min(stable, next(iter(self.open_transactions.values())))
        if ending := self._ending:
            while ending and ending[0][1] < high_watermark:
                ending.popleft()
            if ending:
                return min(stable, min(ending)[0])
            self._ending = None
        return stable

    def expire(self, timeline: Timeline, expiration_ms: int) -> int:
        """Forgets producers with no open transaction and no recent write. Returns how many."""
        deadline = timeline.clock.now_ms() - expiration_ms
        expired = [
            producer_id
            for producer_id, each in self.by_id.items()
            if each.last_timestamp <= deadline  # moves of the clock can only make it younger
            and producer_id not in self.open_transactions
            and timeline.time_of(each.last_timestamp, each.last_data_offset) <= deadline
        ]
        for producer_id in expired:
            del self.by_id[producer_id]
        return len(expired)

    def summaries(self) -> list[ProducerSummary]:
        return [
            ProducerSummary(
                producer_id,
                producer.epoch,
                producer.last_sequence,
                producer.last_data_offset,
                producer.last_timestamp,
                producer.coordinator_epoch,
                self.open_transactions.get(producer_id, -1),
            )
            for producer_id, producer in self.by_id.items()
        ]


def _stale_epoch(header: BatchHeader, producer: Producer) -> KafkaError:
    return KafkaError(
        ErrorCode.INVALID_PRODUCER_EPOCH,
        f"Epoch {header.producer_epoch} of producer {header.producer_id} "
        f"is older than {producer.epoch}",
    )
