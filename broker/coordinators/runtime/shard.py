"""A shard: a coordinator's state machine, and the partition that its records are written to."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from time import monotonic
from typing import Generic, TypeVar

import structlog

from broker.coordinators.runtime.machine import Change, Now, Outcome, Producer, StateMachine
from broker.replicas.partition import Partition
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import NO_PRODUCER_ID, read_header
from protocol.records.builder import build_batch
from protocol.records.compression import Buffer
from protocol.records.markers import read_marker
from protocol.records.record import Record, read_records
from storage.clock import Clock

log = structlog.get_logger()

M = TypeVar("M", bound=StateMachine)
R = TypeVar("R")

# A timer this late means that the loop stalled, and heartbeats may lie unread in the sockets.
STALL_MS = 200
GRACE_MS = 100
RETRY_MS = 1000
COMMIT_SECONDS = 5.0  # for replicas to catch up
SWEEP_BATCH_RECORDS = 16

_PASSING = (
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.REQUEST_TIMED_OUT,
)
_TOO_LARGE = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE)


class Shard(Generic[M]):
    def __init__(self, machine: M, partition: Partition, clock: Clock, workers: Workers) -> None:
        self.machine = machine
        self.partition = partition
        self._term = partition.term
        self.on_close: set[Callable[[], None]] = set()
        self._clock = clock
        self._workers = workers
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0
        self._closed = False
        self._writing: tuple[list[Record], int] | None = None  # with their producer's id

    @property
    def deposed(self) -> bool:
        """Whether the leadership under which it was loaded has ended."""
        return self.partition.term != self._term or not self.partition.leading

    def now(self) -> Now:
        real_ms = self._clock.real_ms()
        return Now(int(monotonic() * 1000), real_ms + self._clock.moved_ms, real_ms)

    async def load(self) -> None:
        """Replay what is stored, and from then on whatever is appended."""
        log_, position = self.partition.log, self.partition.log.start_offset
        while position < log_.end_offset and not self.deposed:  # markers can arrive meanwhile
            batches, position = log_.batches(position), log_.end_offset
            await self._workers.run(partial(self._replay_all, batches))
        if self.deposed:
            raise self.partition.refusal()
        self.partition.on_append = self._on_append
        self.machine.resume(self.now())
        self._arm_timer()

    def close(self) -> None:
        self._closed = True
        self.partition.on_append = None
        if self._timer:
            self._timer.cancel()
        while self.on_close:
            self.on_close.pop()()

    async def commit(self, outcome: Outcome[R]) -> R:
        """Carry out a decision. Raises KafkaError if it could not be made durable."""
        try:
            if outcome.changes and outcome.divisible:
                self.write_each(outcome.changes)
            elif outcome.changes:
                self._write(outcome.changes, outcome.producer)
            elif self.deposed:
                raise self.partition.refusal()
            self._arm_timer()
            stored = self.partition.log
            if stored.high_watermark < stored.end_offset:
                await self.partition.committed(stored.end_offset, COMMIT_SECONDS)
        except KafkaError as cause:
            error = _for_coordinator_clients(cause)
            if outcome.if_unwritten is None:
                raise error from cause
            outcome = outcome.if_unwritten(error)
            self._arm_timer()
        for delivery in outcome.deliveries:
            delivery.to(delivery.message)
        return outcome.reply

    def write_each(self, changes: Sequence[Change]) -> None:
        """Write changes that do not depend on each other, however many there are."""
        for start in range(0, len(changes), SWEEP_BATCH_RECORDS):
            self._write(changes[start : start + SWEEP_BATCH_RECORDS], None)

    def _write(self, changes: Sequence[Change], producer: Producer | None) -> None:
        if self._closed or self.deposed:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        timestamp = self._clock.real_ms()
        records: list[Record] = []
        offset = self.partition.log.end_offset
        for change in changes:
            records.append(Record(change.key, change.value, timestamp, offset + len(records)))
        if producer is None:
            batch = build_batch(records)
        else:
            batch = build_batch(
                records,
                producer_id=producer.id,
                producer_epoch=producer.epoch,
                base_sequence=0,
                transactional=True,
            )
        self._writing = records, NO_PRODUCER_ID if producer is None else producer.id
        try:
            self.partition.append_own(batch)
        finally:
            self._writing = None

    def _on_append(self, batch: Buffer) -> None:
        if self._writing is None:
            self._replay(batch)
            return
        (records, producer_id), self._writing = self._writing, None
        for record in records:  # our own, which need no decoding
            self.machine.replay(record, producer_id)

    def _replay_all(self, batches: Iterable[memoryview]) -> None:
        for batch in batches:
            self._replay(batch)

    def _replay(self, batch: Buffer) -> None:
        header = read_header(batch, 0)
        if header.is_control:
            if marker := read_marker(batch):
                self.machine.replay_marker(header.producer_id, marker)
            return
        producer_id = header.producer_id if header.is_transactional else -1
        for record in read_records(batch):
            self.machine.replay(record, producer_id)

    def _arm_timer(self) -> None:
        due = self.machine.next_deadline()
        # A timer that fires early only finds nothing to do, so it is never moved later.
        if due is not None and (self._timer is None or due < self._timer_due):
            self._set_timer(due)

    def _set_timer(self, due: int) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._closed:
            now = monotonic() * 1000
            self._timer_due = max(due, int(now))
            delay = (self._timer_due - now + 1) / 1000
            self._timer = asyncio.get_running_loop().call_later(delay, self._on_timer)

    def _on_timer(self, *, after_grace: bool = False) -> None:
        now = self.now()
        if not after_grace and now.monotonic_ms - self._timer_due > STALL_MS:
            self._timer_due = 0  # nothing may bring the timer forward
            self._timer = asyncio.get_running_loop().call_later(
                GRACE_MS / 1000, lambda: self._on_timer(after_grace=True)
            )
            return
        self._timer = None
        self._workers.spawn(self._expire())

    async def _expire(self) -> None:
        now, due = self.now(), self.machine.next_deadline()
        if due is None or due > now.monotonic_ms or self._closed:
            self._arm_timer()
            return
        try:
            await self.commit(self.machine.expire(now))
        except KafkaError as error:
            log.warning(
                "a timeout could not be recorded", partition=self.partition.name, cause=str(error)
            )
            self._set_timer(now.monotonic_ms + RETRY_MS)


def _for_coordinator_clients(error: KafkaError) -> KafkaError:
    """A log's errors, in the terms that a coordinator's clients act on."""
    if error.code == ErrorCode.NOT_LEADER_OR_FOLLOWER:
        return KafkaError(ErrorCode.NOT_COORDINATOR)
    if error.code in _PASSING:
        return KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, error.message)
    if error.code in _TOO_LARGE:
        return KafkaError(ErrorCode.MESSAGE_TOO_LARGE, error.message)
    return error
