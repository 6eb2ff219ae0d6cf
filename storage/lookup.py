"""Finding a record by its time, for ListOffsets. Reads batches, so call it on a thread."""

from collections.abc import Sequence

from protocol.records.batch import flatten
from protocol.records.kernel import find_timestamp
from storage.seek import position_before_time, position_of
from storage.segment import DamagedSegment, Segment


def find_time(
    segments: Sequence[Segment], timestamp: int, start_offset: int, bound: int
) -> tuple[int, int] | None:
    """The offset and timestamp of the first record in [start_offset, bound) that is not older."""
    for segment in segments:
        if segment.base_offset >= bound:
            break
        if segment.max_timestamp >= timestamp and (
            found := _find_in(segment, timestamp, start_offset)
        ):
            return found if found[0] < bound else None
    return None


def find_max_timestamp(segments: Sequence[Segment], bound: int) -> tuple[int, int] | None:
    """The first record with the greatest timestamp. As in Kafka, None if `bound` hides it."""
    newest = max(segments, key=lambda segment: segment.max_timestamp)
    if newest.max_timestamp < 0:
        return None
    if found := _find_in(newest, newest.max_timestamp, newest.base_offset):
        return found if found[0] < bound else None
    return _find_max_among_records(segments, bound)


def _find_max_among_records(segments: Sequence[Segment], bound: int) -> tuple[int, int] | None:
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
    return find_time(segments, timestamp, 0, bound) if timestamp >= 0 else None


def _find_in(segment: Segment, timestamp: int, start_offset: int) -> tuple[int, int] | None:
    start = max(position_before_time(segment, timestamp), position_of(segment, start_offset))
    for position, header in segment.headers(start, segment.size):
        if header.max_timestamp >= timestamp and header.record_count:
            batch = segment.file.open().read(position, header.size)
            try:
                found = find_timestamp(flatten(batch, header), timestamp, start_offset)
            except ValueError:
                raise DamagedSegment(segment.file, position) from None
            if found:
                return found
    return None
