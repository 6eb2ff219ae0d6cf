"""Finding a record by its time, for ListOffsets.

A thread reads the batches, from a snapshot. Snapshots are taken on the loop, so a lookup takes them
only of the segments that it reads.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import attrgetter

from protocol.records.batch import NO_TIMESTAMP, BatchHeader, flatten
from protocol.records.compression import Buffer
from protocol.records.kernel import find_timestamp
from protocol.records.record import read_records
from storage.log.log import Log
from storage.segment.checking import check
from storage.segment.seek import position_before_time, position_of, slot_of
from storage.segment.segment import Segment

Found = tuple[int, int] | None  # a record's offset and timestamp
OnThread = Callable[[Callable[[], Found]], Awaitable[Found]]

_max_timestamp = attrgetter("max_timestamp")


async def find_time(
    log: Log, timestamp: int, bound: int, on_thread: OnThread, start: int = 0
) -> Found:
    """The first record from `start` on and below `bound` that is not older."""
    found, offset = None, max(start, log.start_offset)
    # The place is kept as an offset, because segments can be merged or deleted meanwhile.
    while not found and offset < bound and (segment := _next_reaching(log, timestamp, offset)):
        found = await on_thread(partial(_find_in, segment, timestamp, offset))
        offset = max(segment.next_offset, log.start_offset)
    return found if found and found[0] < bound else None


async def find_max_timestamp(log: Log, bound: int, on_thread: OnThread) -> Found:
    """The first of the records below `bound` that have the greatest timestamp."""

    def reaching(timestamp: int) -> list[Segment]:
        return [
            each
            for each in log.segments[slot_of(log.segments, log.start_offset) :]
            if each.max_timestamp >= timestamp and each.base_offset < bound
        ]

    async def search(segments: list[Segment]) -> Found:
        snapshots = [each.snapshot() for each in segments]
        return await on_thread(partial(_find_max, snapshots, log.start_offset, bound))

    newest = max(reaching(0), key=_max_timestamp, default=None)
    if newest is None:
        return None
    promised = newest.max_timestamp
    found = await search([newest])
    if found and found[1] == promised:
        return found
    # That record has been deleted or compacted away, or is not below the bound.
    return await search(reaching(found[1] if found else 0))


def _next_reaching(log: Log, timestamp: int, offset: int) -> Segment | None:
    """A snapshot of the first segment that may hold such a record at `offset` or later."""
    for segment in log.segments[slot_of(log.segments, offset) :]:
        if segment.max_timestamp >= timestamp and segment.next_offset > offset:
            return segment.snapshot()
    return None


def _find_max(segments: Sequence[Segment], start_offset: int, bound: int) -> Found:
    best, greatest = None, NO_TIMESTAMP
    for segment in sorted(segments, key=_max_timestamp, reverse=True):
        if segment.max_timestamp < greatest:
            break
        timestamp = _max_timestamp_in(segment, start_offset, bound)
        is_earlier = best is not None and segment.base_offset < best.base_offset
        if timestamp > greatest or (timestamp == greatest and is_earlier):
            best, greatest = segment, timestamp
    return None if best is None else _find_in(best, greatest, start_offset)


def _max_timestamp_in(segment: Segment, start_offset: int, bound: int) -> int:
    def greatest_from(start: int) -> int:
        greatest = NO_TIMESTAMP
        for position, header in segment.headers(start, segment.size):
            check(segment, position, position + header.size)
            if header.base_offset >= bound:
                break
            if header.base_offset < start_offset:
                with _reading(segment, position, header) as batch:
                    kept = [r for r in read_records(batch) if start_offset <= r.offset < bound]
                greatest = max((record.timestamp for record in kept), default=NO_TIMESTAMP)
            elif header.record_count:
                greatest = max(greatest, header.max_timestamp)
        return greatest

    first, index = position_of(segment, start_offset), segment.time_index
    # The last time entry below the bound spares most of the search, unless its record has gone.
    if count := index.count_up_to(1, bound - 1 - segment.base_offset):
        indexed, _ = index.entry(count - 1)
        greatest = greatest_from(max(first, position_before_time(segment, indexed)))
        if greatest >= indexed:
            return greatest
    return greatest_from(first)


def _find_in(segment: Segment, timestamp: int, start_offset: int) -> Found:
    start = max(position_before_time(segment, timestamp), position_of(segment, start_offset))
    for position, header in segment.headers(start, segment.size):
        check(segment, position, position + header.size)
        if header.max_timestamp >= timestamp and header.record_count:
            with _reading(segment, position, header) as batch:
                if found := find_timestamp(flatten(batch, header), timestamp, start_offset):
                    return found
    return None


@contextmanager
def _reading(segment: Segment, position: int, header: BatchHeader) -> Iterator[Buffer]:
    """A batch's bytes. If they cannot be parsed, the segment is damaged."""
    batch = segment.file.open().read(position, header.size)
    try:
        yield batch
    except ValueError:
        raise segment.damaged(position) from None
