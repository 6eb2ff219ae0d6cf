"""Finding a record by its time, for ListOffsets.

A thread reads the batches, from a snapshot. Snapshots are taken on the loop, so a lookup takes them
only of the segments that it reads.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from protocol.records.batch import flatten
from protocol.records.kernel import find_timestamp
from storage.log.log import Log
from storage.segment.checking import check
from storage.segment.seek import position_before_time, position_of, slot_of
from storage.segment.segment import Segment

Found = tuple[int, int] | None  # a record's offset and timestamp
OnThread = Callable[[Callable[[], Found]], Awaitable[Found]]


async def find_time(log: Log, timestamp: int, bound: int, on_thread: OnThread) -> Found:
    """The first record below `bound` that is not older."""
    found, offset = None, log.start_offset
    # The place is kept as an offset, because segments can be merged or deleted meanwhile.
    while not found and offset < bound and (segment := _next_reaching(log, timestamp, offset)):
        found = await on_thread(partial(_find_in, segment, timestamp, offset))
        offset = max(segment.next_offset, log.start_offset)
    return _if_below(bound, found)


async def find_max_timestamp(log: Log, bound: int, on_thread: OnThread) -> Found:
    """The first record with the greatest timestamp. As in Kafka, None if `bound` hides it."""
    newest = max(log.segments, key=lambda segment: segment.max_timestamp).snapshot()
    if newest.max_timestamp < 0:
        return None
    found = await on_thread(partial(_find_in, newest, newest.max_timestamp, newest.base_offset))
    if not found:
        found = await on_thread(partial(_find_max_among_records, log.snapshot()))
    return _if_below(bound, found)


def _if_below(bound: int, found: Found) -> Found:
    return found if found and found[0] < bound else None


def _next_reaching(log: Log, timestamp: int, offset: int) -> Segment | None:
    """A snapshot of the first segment that may hold such a record at `offset` or later."""
    for segment in log.segments[slot_of(log.segments, offset) :]:
        if segment.max_timestamp >= timestamp and segment.next_offset > offset:
            return segment.snapshot()
    return None


def _find_max_among_records(segments: Sequence[Segment]) -> Found:
    """For when the greatest timestamp is that of a batch that the cleaner has emptied."""
    timestamp = max(
        (
            header.max_timestamp
            for segment in segments
            for _, header in segment.headers(0, segment.size)
            if header.record_count
        ),
        default=-1,
    )
    reaching = (each for each in segments if each.max_timestamp >= timestamp >= 0)
    return next(filter(None, (_find_in(each, timestamp, 0) for each in reaching)), None)


def _find_in(segment: Segment, timestamp: int, start_offset: int) -> Found:
    start = max(position_before_time(segment, timestamp), position_of(segment, start_offset))
    for position, header in segment.headers(start, segment.size):
        check(segment, position, position + header.size)
        if header.max_timestamp >= timestamp and header.record_count:
            batch = segment.file.open().read(position, header.size)
            try:
                found = find_timestamp(flatten(batch, header), timestamp, start_offset)
            except ValueError:
                raise segment.damaged(position) from None
            if found:
                return found
    return None
