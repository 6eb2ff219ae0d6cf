"""The records of one share-partition that have been delivered and are not yet done with.

They are kept as spans of offsets. An offset below `end` that no span holds is done with, so a slow
record costs one span however far the others get ahead of it. Nothing here does I/O.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from operator import attrgetter
from typing import Any, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from broker.coordinators.runtime.machine import Now
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.read_share_group_state import StateBatch

_MAX_DOUBLINGS = 32


class DeliveryState(IntEnum):
    AVAILABLE = 0
    ACQUIRED = 1
    ACKNOWLEDGED = 2
    ARCHIVING = 3  # until its dead letter is durable
    ARCHIVED = 4


AVAILABLE, ACQUIRED, ACKNOWLEDGED, ARCHIVING, ARCHIVED = DeliveryState


class AcknowledgeType(IntEnum):
    GAP = 0
    ACCEPT = 1
    RELEASE = 2
    REJECT = 3
    RENEW = 4


class Acknowledgement(NamedTuple):
    first: int
    end: int
    type: AcknowledgeType


class Rules(NamedTuple):
    """From the group's settings."""

    lock_ms: int
    delivery_limit: int
    max_locks: int
    backoff_ms: int = 0
    max_backoff_ms: int = 0
    dead_letters: bool = False

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        return cls(
            config["share.record.lock.duration.ms"],
            config["share.delivery.count.limit"],
            config["share.partition.max.record.locks"],
            config["cordwood.share.retry.backoff.ms"],
            config["cordwood.share.retry.backoff.max.ms"],
            bool(config["errors.deadletterqueue.topic.name"]),
        )

    def backoff_after(self, deliveries: int) -> int:
        doubled = self.backoff_ms << min(deliveries - 1, _MAX_DOUBLINGS)
        return min(doubled, max(self.max_backoff_ms, self.backoff_ms))


class Span(Struct, gc=False):
    first: int
    end: int  # the offset after its last
    state: DeliveryState
    deliveries: int = 0
    member: str = ""
    # When acquired, the monotonic time at which the lock ends. When available, the wall time at
    # which the back-off does.
    until_ms: int = 0
    rejected: bool = False

    def __len__(self) -> int:
        return self.end - self.first

    def is_ready(self, now: Now) -> bool:
        return self.state is AVAILABLE and self.until_ms <= now.wall_ms


_first = attrgetter("first")


class InFlight:
    def __init__(self, start: int, batches: Iterable[StateBatch] = (), dead_count: int = 0) -> None:
        self.spans: list[Span] = []  # in order, and apart
        self.end = start  # nothing from here on has been delivered
        self.dead_count = dead_count  # of the records that were ever given up
        self.changes = 0  # rises when there is something to store
        for batch in batches:
            first, end = max(batch.first_offset, self.end), batch.last_offset + 1
            if first >= end:
                continue
            if first > self.end:
                self.spans.append(Span(self.end, first, AVAILABLE))
            if batch.delivery_state not in (ACKNOWLEDGED, ARCHIVED):
                state = ARCHIVING if batch.delivery_state == ARCHIVING else AVAILABLE
                count, until_ms = batch.delivery_count, batch.retry_at_ms
                self.spans.append(Span(first, end, state, count, "", until_ms, batch.rejected))
            self.end = end

    @property
    def start(self) -> int:
        return self.spans[0].first if self.spans else self.end

    @property
    def size(self) -> int:
        return sum(map(len, self.spans))

    def state_batches(self) -> list[StateBatch]:
        """Locks are not stored, and a delivery counts only once it has failed."""
        batches, offset = [], self.start
        for span in self.spans:
            if offset < span.first:
                batches.append(StateBatch(offset, span.first - 1, ACKNOWLEDGED, 1))
            offset = span.end
            if span.state is not ACQUIRED:
                stored = span.state, span.deliveries, span.until_ms, span.rejected
                batches.append(StateBatch(span.first, offset - 1, *stored))
            elif span.deliveries > 1:
                batches.append(StateBatch(span.first, offset - 1, AVAILABLE, span.deliveries - 1))
        if offset < self.end:
            batches.append(StateBatch(offset, self.end - 1, ACKNOWLEDGED, 1))
        return batches

    def next_ready(self, offset: int, now: Now) -> Span | None:
        """The first span from `offset` on that could be delivered again now."""
        spans = self.spans
        for slot in range(bisect_left(spans, offset, key=_first), len(spans)):
            if spans[slot].is_ready(now):
                return spans[slot]
        return None

    def acquire(self, first: int, end: int, member: str, until_ms: int) -> int:
        """For a part of one ready span, or for new offsets. Returns the delivery count."""
        if first < self.end:
            (span,) = self.spans[self._isolate(first, end)]
            span.state, span.member, span.until_ms = ACQUIRED, member, until_ms
            span.deliveries += 1
            return span.deliveries
        self.end = end
        self.spans.append(Span(first, end, ACQUIRED, 1, member, until_ms))
        return 1

    def finish(self, first: int, end: int) -> None:
        """Nothing between them is delivered again. `first` may not be beyond `self.end`."""
        del self.spans[self._isolate(first, end)]
        self.end = max(self.end, end)
        self.changes += 1

    def fit(self, log_start: int, log_end: int) -> None:
        """Forgets records that the log no longer has."""
        if self.end > log_end:  # it has lost its tail, and new records will take those offsets
            self.finish(log_end, self.end)
            self.end = log_end
        if self.start < log_start:
            self.finish(self.start, log_start)

    def acknowledge(
        self, member: str, acknowledgements: Sequence[Acknowledgement], rules: Rules, now: Now
    ) -> None:
        """All of them, or none. They are in order, and apart."""
        start = self.start
        current = [(max(first, start), end, kind) for first, end, kind in acknowledgements]
        current = [each for each in current if each[0] < each[1]]
        for first, end, _ in current:
            self._check_held(member, first, end)
        for first, end, kind in current:
            if kind in (AcknowledgeType.ACCEPT, AcknowledgeType.GAP):
                self.finish(first, end)
                continue
            for span in self.spans[self._isolate(first, end)]:
                if kind is AcknowledgeType.RENEW:
                    span.until_ms = now.monotonic_ms + rules.lock_ms
                else:
                    span.rejected = kind is AcknowledgeType.REJECT
                    self._fail(span, rules, now)

    def release(self, member: str, rules: Rules, now: Now) -> None:
        for span in [s for s in self.spans if s.state is ACQUIRED and s.member == member]:
            self._fail(span, rules, now)

    def expire(self, rules: Rules, now: Now) -> None:
        now_ms = now.monotonic_ms
        for span in [s for s in self.spans if s.state is ACQUIRED and s.until_ms <= now_ms]:
            self._fail(span, rules, now)

    def next_change_ms(self, now: Now) -> int | None:
        """In how long a lock or a back-off ends."""
        waits = [
            span.until_ms - (now.monotonic_ms if span.state is ACQUIRED else now.wall_ms)
            for span in self.spans
            if span.state is ACQUIRED or span.until_ms > now.wall_ms
        ]
        return min(waits, default=None)

    def archive(self, first: int, end: int) -> None:
        """For records that were given up, once they need no dead letter or have it."""
        self.dead_count += sum(map(len, self.spans[self._isolate(first, end)]))
        self.finish(first, end)

    def _fail(self, span: Span, rules: Rules, now: Now) -> None:
        self.changes += 1
        span.member, span.until_ms = "", 0
        if not span.rejected and span.deliveries < rules.delivery_limit:
            span.state = AVAILABLE
            if rules.backoff_ms:
                span.until_ms = now.wall_ms + rules.backoff_after(span.deliveries)
        elif rules.dead_letters:
            span.state = ARCHIVING
        else:
            self.archive(span.first, span.end)

    def _check_held(self, member: str, first: int, end: int) -> None:
        if self.spans and end > self.end:
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"Offset {end - 1} was never delivered.")
        spans = self.spans
        slot = max(bisect_left(spans, first + 1, key=_first) - 1, 0)
        while first < end:
            span = spans[slot] if slot < len(spans) else None
            if span is None or not span.first <= first < span.end or span.member != member:
                message = f"The member does not hold the lock on offset {first}."
                raise KafkaError(ErrorCode.INVALID_RECORD_STATE, message)
            first, slot = span.end, slot + 1

    def _isolate(self, first: int, end: int) -> slice:
        """Splits spans at both offsets, and says where those between them are."""
        return slice(self._split(first), self._split(end))

    def _split(self, offset: int) -> int:
        slot = bisect_left(self.spans, offset, key=_first)
        if slot and (before := self.spans[slot - 1]).end > offset:
            self.spans.insert(slot, replace(before, first=offset))
            before.end = offset
        return slot
