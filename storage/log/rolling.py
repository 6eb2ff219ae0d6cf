"""When the active segment gives way to a new one."""

import random
from enum import StrEnum

from msgspec import Struct

from storage.clock import Timeline
from storage.config import LogConfig
from storage.segment.index import OFFSET_ENTRY, TIME_ENTRY
from storage.segment.segment import MAX_RELATIVE_OFFSET, Segment


class RollReason(StrEnum):
    SIZE = "segment.bytes"
    AGE = "segment.ms"
    COMPACTION_LAG = "max.compaction.lag.ms"
    OFFSET_INDEX_FULL = "offset index full"
    TIME_INDEX_FULL = "time index full"
    OFFSET_RANGE = "offset range full"
    RETENTION = "retention"
    REQUESTED = "requested"


class Roll(Struct, frozen=True):
    reason: RollReason
    closed_base_offset: int
    closed_size: int
    base_offset: int  # of the new segment


class RollRule:
    """The limits of one active segment, worked out once so that an append only compares."""

    __slots__ = (
        "_age_reason",
        "_max_offset_entries",
        "_max_time_entries",
        "_opened_ms",
        "_timeline",
        "max_age_ms",
        "max_bytes",
    )

    def __init__(self, config: LogConfig, timeline: Timeline) -> None:
        self._timeline = timeline
        self._opened_ms = timeline.clock.now_ms()
        self.configure(config)

    def configure(self, config: LogConfig) -> None:
        self.max_bytes = config.segment_bytes
        self._max_offset_entries = config.segment_index_bytes // OFFSET_ENTRY.size
        # One slot is kept for the closing entry.
        self._max_time_entries = config.segment_index_bytes // TIME_ENTRY.size - 1
        self.max_age_ms, self._age_reason = config.segment_ms, RollReason.AGE
        if config.compact and config.max_compaction_lag_ms < config.segment_ms:
            self.max_age_ms = config.max_compaction_lag_ms
            self._age_reason = RollReason.COMPACTION_LAG
        if jitter := min(config.segment_jitter_ms, config.segment_ms):
            self.max_age_ms -= random.randrange(jitter)

    def reason(
        self, segment: Segment, size: int, last_offset: int, timestamp: int, ahead: int
    ) -> RollReason | None:
        """Why a batch needs a new segment, if it does. An empty segment takes any batch.

        `ahead` batches are to be written with it, and count in `size`. Each may be indexed.
        """
        if not segment.size:
            return None
        if segment.size + size > self.max_bytes:
            return RollReason.SIZE
        timeline = self._timeline
        if segment.first_timestamp < 0:
            age = timeline.clock.now_ms() - self._opened_ms
        elif timeline.moves is None:
            age = timestamp - segment.first_timestamp
        else:
            first_time = timeline.time_of(segment.first_timestamp, segment.base_offset)
            age = timeline.time_of(timestamp, last_offset) - first_time
        if age > self.max_age_ms:
            return self._age_reason
        if segment.offset_index.count + ahead >= self._max_offset_entries:
            return RollReason.OFFSET_INDEX_FULL
        if segment.time_index.count + ahead >= self._max_time_entries:
            return RollReason.TIME_INDEX_FULL
        if last_offset - segment.base_offset > MAX_RELATIVE_OFFSET:
            return RollReason.OFFSET_RANGE
        return None
