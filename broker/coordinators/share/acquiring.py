"""Finds records to deliver in a partition's log, and locks them for one member."""

from collections.abc import Sized
from functools import partial

from msgspec import Struct

from broker.coordinators.runtime.machine import Now
from broker.coordinators.share.in_flight import InFlight, Rules, Span
from broker.replicas.reading import COPIED_BYTES, MAX_RANGES
from protocol.messages.share_fetch import AcquiredRecords
from protocol.records.batch import BatchHeader
from storage.fs import platform
from storage.fs.files import FileRange
from storage.log.log import Log
from storage.segment.seek import remember, slot_of
from storage.segment.segment import Job

READ_BYTES = 1 << 20
MAX_BATCHES = 2000  # looked at in one turn of the loop


class Demand(Struct):
    """What one ShareFetch still has room for, over all its partitions."""

    member: str
    records: int
    bytes: int
    exact: bool  # else the last batch is acquired whole
    may_prefetch: bool = True
    batches: int = MAX_BATCHES
    ranges: int = MAX_RANGES
    is_empty: bool = True
    jobs: list[Job] = []  # for threads to run, before more can be acquired

    @property
    def is_met(self) -> bool:
        return self.records <= 0 or self.batches <= 0 or (self.bytes <= 0 and not self.is_empty)


class Acquisition:
    """One pass over one partition: first the records to deliver again, and then new ones."""

    def __init__(
        self, log: Log, in_flight: InFlight, demand: Demand, rules: Rules, committed_only: bool
    ) -> None:
        self.acquired: list[AcquiredRecords] = []
        self._log = log
        self._in_flight = in_flight
        self._demand = demand
        self._rules = rules
        self._committed_only = committed_only
        self._bound = log.last_stable_offset if committed_only else log.high_watermark
        self._ranges: list[FileRange] = []

    def run(self, now: Now) -> None:
        in_flight, demand, offset = self._in_flight, self._demand, 0
        self._until_ms = now.monotonic_ms + self._rules.lock_ms
        while not demand.is_met and (span := in_flight.next_ready(offset, now)):
            offset = span.end
            if not self._take_again(span):
                return
        self._take(in_flight.end, self._bound, self._rules.max_locks - in_flight.size)

    def records(self) -> Sized:
        """The batches that hold what was acquired."""
        ranges = self._ranges
        is_large = len(ranges) == 1 and ranges[0].size > COPIED_BYTES
        if is_large and ranges[0].is_on_disk and self._demand.ranges:
            self._demand.ranges -= 1
            return ranges[0]
        return b"".join(each.read() for each in ranges)

    def _take_again(self, span: Span) -> bool:
        """Records that keep failing go out in ever smaller sets, and on their last attempt alone,
        so that one which kills its worker takes no others with it. Returns whether to go on.
        """
        limit, most = self._rules.delivery_limit, len(span)
        is_suspect = span.deliveries >= max(2, (limit + 1) // 2)
        if is_suspect:
            if not self._demand.is_empty:
                return False
            most = 1 if span.deliveries >= limit - 1 else (most + 1) // 2
        is_whole = self._take(span.first, min(span.end, self._bound), most)
        if is_suspect and self.acquired:
            self._demand.records = 0
        return is_whole

    def _take(self, offset: int, end: int, most: int) -> bool:
        """Acquires at most so many offsets. Returns whether it got to `end`."""
        demand = self._demand
        while offset < end and most > 0 and not demand.is_met:
            if found := self._read(offset):
                offset, most = self._take_from(found, offset, end, most)
            elif demand.is_empty and not demand.jobs:  # compaction has left nothing there
                self._in_flight.finish(offset, end)
                return True
            else:
                break
        return offset >= end

    def _take_from(self, found: FileRange, offset: int, end: int, most: int) -> tuple[int, int]:
        """Returns how far it has come, and how many more it may acquire."""
        demand, aborted, first = self._demand, self._aborted_in(found), offset
        segment = self._log.segments[slot_of(self._log.segments, found.next_offset - 1)]
        for position, header in segment.headers(found.position, found.position + found.size):
            demand.batches -= 1
            batch_end = min(header.next_offset, end)
            is_void = header.is_control or not header.record_count or aborted.holds(header)
            if offset < (void_end := batch_end if is_void else min(header.base_offset, end)):
                self._lock(first, offset)
                self._in_flight.finish(offset, void_end)
                first = offset = void_end
            if offset < batch_end:
                count = min(batch_end - offset, most, demand.records if demand.exact else most)
                offset, most = offset + count, most - count
                demand.records, demand.is_empty = demand.records - count, False
                self._send(found, position, header)
            if offset >= end or most <= 0 or demand.is_met:
                remember(segment, header.next_offset, position + header.size)
                self._lock(first, offset)
                return offset, most
        self._lock(first, offset)
        if offset < (void_end := min(found.next_offset, end)):
            self._in_flight.finish(offset, void_end)
        return max(offset, void_end), most

    def _read(self, offset: int) -> FileRange | None:
        demand = self._demand
        room = min(demand.bytes, READ_BYTES)
        found = self._log.read(offset, room, self._bound, demand.is_empty, checks=demand.jobs)
        if (
            found
            and found.is_on_disk
            and demand.may_prefetch
            and not platform.is_cached(found.file.fd, found.position, found.size)
        ):
            demand.jobs.append(partial(found.file.bring_into_cache, found.position, found.size))
            return None
        return found

    def _aborted_in(self, found: FileRange) -> "_Aborted":
        aborted = _Aborted()
        if self._committed_only:
            for each in self._log.aborted_transactions(found.first_offset, found.next_offset):
                offsets = range(each.first_offset, each.marker_offset)
                aborted.setdefault(each.producer_id, []).append(offsets)
        return aborted

    def _lock(self, first: int, end: int) -> None:
        if first < end:
            count = self._in_flight.acquire(first, end, self._demand.member, self._until_ms)
            self.acquired.append(AcquiredRecords(first, end - 1, count))

    def _send(self, found: FileRange, position: int, header: BatchHeader) -> None:
        last = self._ranges[-1] if self._ranges else None
        if last and last.next_offset >= header.next_offset:
            return  # for an earlier span
        self._demand.bytes -= header.size
        if last and last.file is found.file and last.position + last.size == position:
            last.size, last.next_offset = last.size + header.size, header.next_offset
        else:
            offsets = header.base_offset, header.next_offset
            self._ranges.append(FileRange(found.file, position, header.size, *offsets))


class _Aborted(dict[int, list[range]]):
    """The offsets that each producer's aborted transactions span."""

    def holds(self, header: BatchHeader) -> bool:
        return header.is_transactional and any(
            header.base_offset in offsets for offsets in self.get(header.producer_id, ())
        )
