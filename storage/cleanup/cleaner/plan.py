"""What the cleaner may do to one log, and whether it is worth doing now."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from storage.config import LogConfig
from storage.log.log import Log
from storage.log.summary import LogSummary, SegmentSummary
from storage.segment.segment import MAX_RELATIVE_OFFSET


class Barrier(StrEnum):
    """What the cleanable part of a log ends at."""

    ACTIVE = "active segment"
    TRANSACTION = "open transaction"
    HIGH_WATERMARK = "high watermark"
    MIN_LAG = "min.compaction.lag.ms"


class Trigger(StrEnum):
    """Why a round is run."""

    RATIO = "min.cleanable.dirty.ratio"
    MAX_LAG = "max.compaction.lag.ms"
    TOMBSTONES = "delete.retention.ms"
    REQUESTED = "requested"


class CleaningPlan(Struct, frozen=True, kw_only=True):
    now_ms: int
    segments: tuple[SegmentSummary, ...]  # those that a round may rewrite: the oldest ones
    first_dirty: int
    first_uncleanable: int  # always a segment's base
    barrier: Barrier
    clean_bytes: int
    dirty_bytes: int  # from `first_dirty` to `first_uncleanable`
    dirty_ratio: float
    trigger: Trigger | None  # None if no round is due


def plan_cleaning(
    log: LogSummary, config: LogConfig, now_ms: int, horizons: Mapping[int, int] | None = None
) -> CleaningPlan:
    """`horizons` tells, by base offset, when the first of a segment's tombstones may go."""
    horizons = horizons or {}
    first_dirty = log.cleaner_offset
    if first_dirty is None or not log.start_offset <= first_dirty <= log.segments[-1].end_offset:
        first_dirty = log.start_offset
    dirty_slot = _slot_of(log.segments, first_dirty)
    end_slot, barrier = _first_uncleanable(log, dirty_slot, now_ms, config.min_compaction_lag_ms)
    segments = log.segments[:end_slot]
    clean_bytes = sum(each.size for each in log.segments if each.base_offset < first_dirty)
    dirty_bytes = sum(each.size for each in segments[dirty_slot:])
    ratio = dirty_bytes / (clean_bytes + dirty_bytes) if dirty_bytes else 0.0

    trigger = None
    if ratio > config.min_cleanable_dirty_ratio:
        trigger = Trigger.RATIO
    elif dirty_bytes and any(is_overdue(s, config, now_ms) for s in log.segments[dirty_slot:-1]):
        trigger = Trigger.MAX_LAG
    elif config.cleanup_on_time and any(
        horizons.get(each.base_offset, now_ms + 1) <= now_ms for each in segments
    ):
        trigger = Trigger.TOMBSTONES
    return CleaningPlan(
        now_ms=now_ms,
        segments=segments,
        first_dirty=first_dirty,
        first_uncleanable=log.segments[end_slot].base_offset,
        barrier=barrier,
        clean_bytes=clean_bytes,
        dirty_bytes=dirty_bytes,
        dirty_ratio=ratio,
        trigger=trigger if config.compact else None,
    )


def _first_uncleanable(
    log: LogSummary, dirty_slot: int, now_ms: int, min_lag_ms: int
) -> tuple[int, Barrier]:
    for slot, segment in enumerate(log.segments[dirty_slot:-1], dirty_slot):
        if segment.end_offset > log.last_stable_offset:
            held = log.last_stable_offset < log.high_watermark
            return slot, Barrier.TRANSACTION if held else Barrier.HIGH_WATERMARK
        if min_lag_ms and segment.largest_time_ms > now_ms - min_lag_ms:
            return slot, Barrier.MIN_LAG
    return len(log.segments) - 1, Barrier.ACTIVE


def _slot_of(segments: Sequence[SegmentSummary], offset: int) -> int:
    return max(bisect_right(segments, offset, key=lambda segment: segment.base_offset) - 1, 0)


def is_overdue(segment: SegmentSummary, config: LogConfig, now_ms: int) -> bool:
    return 0 < segment.first_time_ms < now_ms - config.max_compaction_lag_ms


def must_roll(log: LogSummary, config: LogConfig, now_ms: int) -> bool:
    """Whether the active segment is to be closed for the cleaner, with no write to cause it."""
    on_time = config.compact and config.cleanup_on_time
    return on_time and is_overdue(log.segments[-1], config, now_ms)


def may_need_cleaning(log: Log) -> bool:
    """A cheap look. If this is false, the log has no dirty bytes, and no round or roll is due."""
    if not log.config.compact:
        return False
    if log.config.cleanup_on_time:
        return log.end_offset > log.segments[0].base_offset
    return len(log.segments) > 1 and log.cleaner_offset != log.segments[-1].base_offset


def group_segments(segments: Sequence[SegmentSummary], config: LogConfig) -> list[range]:
    """The groups of segments that each become one, judged by their sizes before cleaning."""
    groups: list[range] = []
    size = offset_index_size = time_index_size = 0
    for slot, segment in enumerate(segments):
        size += segment.size
        offset_index_size += segment.offset_index_size
        time_index_size += segment.time_index_size
        if (
            groups
            and size <= config.segment_bytes
            and max(offset_index_size, time_index_size) <= config.segment_index_bytes
            and (not segment.size or _can_index(segments[groups[-1].start], segment))
        ):
            groups[-1] = range(groups[-1].start, slot + 1)
        else:
            groups.append(range(slot, slot + 1))
            size = segment.size
            offset_index_size, time_index_size = segment.offset_index_size, segment.time_index_size
    return groups


def _can_index(first: SegmentSummary, last: SegmentSummary) -> bool:
    return last.end_offset - 1 - first.base_offset <= MAX_RELATIVE_OFFSET
