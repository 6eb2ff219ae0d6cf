"""An immutable description of a log, from which retention and the cleaner make their plans."""

from collections.abc import Mapping

from msgspec import Struct

from protocol.records.batch import NO_TIMESTAMP
from storage.clock import Timeline
from storage.segment.seek import position_of
from storage.segment.segment import Segment


class SegmentSummary(Struct, frozen=True, kw_only=True):
    """Times are on the scale of `Clock.now_ms`, so compare them with that and nothing else."""

    base_offset: int
    end_offset: int  # the next segment's base, or the log end offset
    size: int
    offset_index_size: int
    time_index_size: int
    first_time_ms: int  # of the first batch; NO_TIMESTAMP if there is none
    largest_time_ms: int  # the file's modification time if no record has a timestamp
    largest_time_offset: int  # the last offset of the batch that set it


class Consumed(Struct, frozen=True):
    """How far the groups in `cordwood.retention.groups` have come."""

    offset: int = 0  # all of them have finished the records below it
    passed_ms: Mapping[int, int] = {}  # since when, by the end offset of each finished segment


class LogSummary(Struct, frozen=True, kw_only=True):
    segments: tuple[SegmentSummary, ...]  # the last one is active
    start_offset: int
    high_watermark: int
    last_stable_offset: int
    recovery_point: int  # everything below it is synced
    cleaner_offset: int | None  # the first dirty offset, if the log was ever cleaned
    consumed: Consumed | None = None  # if retention follows groups

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)

    def is_unfinished(self, segment: SegmentSummary) -> bool:
        return self.consumed is not None and self.consumed.offset < segment.end_offset


def summarize_segment(segment: Segment, end_offset: int, timeline: Timeline) -> SegmentSummary:
    first_time = NO_TIMESTAMP
    if segment.first_timestamp >= 0:
        first_time = timeline.time_of(segment.first_timestamp, segment.base_offset)
    largest_time, offset = NO_TIMESTAMP, segment.base_offset
    if end_offset > segment.base_offset:  # or else it is active and empty, and its file can rest
        largest_time, offset = largest_time_of(segment, timeline)
    return SegmentSummary(
        base_offset=segment.base_offset,
        end_offset=end_offset,
        size=segment.size,
        offset_index_size=segment.offset_index.size,
        time_index_size=segment.time_index.size,
        first_time_ms=first_time,
        largest_time_ms=largest_time,
        largest_time_offset=offset,
    )


def largest_time_of(segment: Segment, timeline: Timeline) -> tuple[int, int]:
    """The time by which a segment ages, and the last offset of the batch that set it."""
    timestamp, offset = segment.max_timestamp, segment.max_timestamp_offset
    last_offset = max(segment.next_offset - 1, segment.base_offset)
    if timestamp < 0:
        return timeline.time_of(segment.file.modified_ms(), last_offset), last_offset
    if segment.is_tiered or not timeline.moved_between(offset, last_offset):
        return timeline.time_of(timestamp, offset), offset
    # A batch written after the clock moved can be the youngest without the largest timestamp.
    return max(
        (timeline.time_of(header.max_timestamp, header.last_offset), header.last_offset)
        for _, header in segment.headers(position_of(segment, offset), segment.size)
    )
