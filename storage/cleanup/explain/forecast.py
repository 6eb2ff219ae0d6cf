"""The next round of an idle log, found by making the real plans for times to come."""

from collections.abc import Mapping

from msgspec.structs import replace

from protocol.records.batch import NO_TIMESTAMP
from storage.cleanup.cleaner.plan import CleaningPlan, must_roll, plan_cleaning
from storage.cleanup.retention import plan_retention
from storage.config import LogConfig
from storage.log.summary import LogSummary, SegmentSummary

END_OF_TIME_MS = 253_402_300_799_000  # the end of the year 9999; anything later is never


def forecast_round(
    log: LogSummary, config: LogConfig, now_ms: int, horizons: Mapping[int, int]
) -> CleaningPlan | None:
    """The plan of the first round that becomes due. Its `now_ms` tells when."""
    if not config.compact:
        return None
    # A plan can change only at these moments.
    moments = {now_ms, *horizons.values()}
    if log.consumed:
        moments.update(ms + config.retention_consumed_ms for ms in log.consumed.passed_ms.values())
    for segment in log.segments:
        moments.add(segment.largest_time_ms + config.min_compaction_lag_ms)
        moments.add(segment.first_time_ms + config.max_compaction_lag_ms + 1)
        if config.delete:
            moments.add(segment.largest_time_ms + config.retention_ms + 1)
    for moment in sorted(each for each in moments if now_ms <= each <= END_OF_TIME_MS):
        plan = plan_cleaning(as_of(log, config, moment), config, moment, horizons)
        if plan.trigger:
            return plan
    return None


def as_of(log: LogSummary, config: LogConfig, now_ms: int) -> LogSummary:
    """The log once retention, and a roll for the cleaner's sake, have had their turn."""
    segments = log.segments[len(plan_retention(log, config, now_ms).expired) :]
    if not segments or must_roll(log, config, now_ms):
        segments += (_empty_at(log.segments[-1].end_offset),)
    start_offset = max(log.start_offset, segments[0].base_offset)
    stable_offset = max(log.last_stable_offset, start_offset)
    return replace(
        log, segments=segments, start_offset=start_offset, last_stable_offset=stable_offset
    )


def _empty_at(offset: int) -> SegmentSummary:
    return SegmentSummary(
        base_offset=offset,
        end_offset=offset,
        size=0,
        offset_index_size=0,
        time_index_size=0,
        first_time_ms=NO_TIMESTAMP,
        largest_time_ms=NO_TIMESTAMP,
        largest_time_offset=offset,
    )
