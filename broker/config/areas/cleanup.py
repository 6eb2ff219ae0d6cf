"""Retention and compaction."""

import sys
from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import (
    DAY_MS,
    HOUR_MS,
    KIB,
    LONG_MAX,
    MIB,
    MINUTE_MS,
    Boolean,
    Choice,
    Double,
    Int,
    ListOf,
    Long,
)


class CleanupSettings:
    log_cleanup_policy: Annotated[
        tuple[str, ...],
        Is(
            ListOf(Choice("delete", "compact")),
            "Whether old segments are deleted, compacted, both or neither.",
            live=True,
            topic="cleanup.policy",
        ),
    ] = ("delete",)
    log_retention_ms: Annotated[
        int | None,
        Is(
            Long(but=0),
            "The age at which a segment is deleted; -1 for no limit.",
            live=True,
            topic="retention.ms",
            topic_kind=Long(-1),
        ),
    ] = None
    log_retention_minutes: Annotated[
        int | None,
        Is(
            Int(but=0),
            "Used if log.retention.ms is not set.",
            topic="retention.ms",
            unit_ms=MINUTE_MS,
        ),
    ] = None
    log_retention_hours: Annotated[
        int,
        Is(
            Int(but=0),
            "Used if neither log.retention.ms nor log.retention.minutes is set.",
            topic="retention.ms",
            unit_ms=HOUR_MS,
        ),
    ] = 168
    log_retention_bytes: Annotated[
        int,
        Is(
            Long(),
            "The size to which each partition is cut back; -1 for no limit.",
            live=True,
            topic="retention.bytes",
        ),
    ] = -1
    log_retention_check_interval_ms: Annotated[
        int, Is(Long(1), "How often retention is checked.")
    ] = 5 * MINUTE_MS
    log_initial_task_delay_ms: Annotated[
        int, Is(Long(0), "The longest wait for the first retention check.", hidden=True)
    ] = 30_000
    log_segment_delete_delay_ms: Annotated[
        int, Is(Long(0), "How long a .deleted file stays.", live=True, topic="file.delete.delay.ms")
    ] = MINUTE_MS
    cordwood_cleanup_on_time: Annotated[
        bool,
        Is(
            Boolean(),
            "Meet retention and compaction deadlines on idle topics too.",
            live=True,
            topic="cordwood.cleanup.on.time",
            hidden=True,
        ),
    ] = False

    log_cleaner_enable: Annotated[bool, Is(Boolean(), "Whether compaction runs.")] = True
    log_cleaner_threads: Annotated[
        int, Is(Int(1), "Partitions that may be compacted at once.", live=True)
    ] = 1
    log_cleaner_backoff_ms: Annotated[
        int, Is(Long(0), "The pause when there is nothing to compact.", live=True)
    ] = 15_000
    log_cleaner_min_cleanable_ratio: Annotated[
        float,
        Is(
            Double(0, 1),
            "The dirty share of a log above which it is compacted.",
            live=True,
            topic="min.cleanable.dirty.ratio",
        ),
    ] = 0.5
    log_cleaner_min_compaction_lag_ms: Annotated[
        int,
        Is(
            Long(0),
            "How long a record is safe from compaction.",
            live=True,
            topic="min.compaction.lag.ms",
        ),
    ] = 0
    log_cleaner_max_compaction_lag_ms: Annotated[
        int,
        Is(
            Long(1),
            "The age at which a dirty record forces compaction.",
            live=True,
            topic="max.compaction.lag.ms",
        ),
    ] = LONG_MAX
    log_cleaner_delete_retention_ms: Annotated[
        int,
        Is(
            Long(0),
            "How long a tombstone stays after its first compaction.",
            live=True,
            topic="delete.retention.ms",
        ),
    ] = DAY_MS
    log_cleaner_dedupe_buffer_size: Annotated[
        int, Is(Long(1), "The most memory for offset maps, over all threads.", live=True)
    ] = 128 * MIB
    log_cleaner_io_buffer_load_factor: Annotated[
        float, Is(Double(0, 1, above=True), "How full an offset map may get.", live=True)
    ] = 0.9
    log_cleaner_io_buffer_size: Annotated[
        int, Is(Int(0), "Memory for the cleaner's reads and writes.", live=True)
    ] = 512 * KIB
    log_cleaner_io_max_bytes_per_second: Annotated[
        float, Is(Double(0, above=True), "The cleaner's limit on reads plus writes.", live=True)
    ] = sys.float_info.max
