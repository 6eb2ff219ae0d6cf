"""Segments, indexes, flushing, and what a log accepts."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import (
    DAY_MS,
    GIB,
    HOUR_MS,
    INT_MAX,
    LONG_MAX,
    MIB,
    MIN_SEGMENT_BYTES,
    MINUTE_MS,
    Boolean,
    Choice,
    Int,
    Long,
)


class LogSettings:
    log_segment_bytes: Annotated[
        int,
        Is(
            Int(MIN_SEGMENT_BYTES),
            "The size at which a segment is rolled.",
            live=True,
            topic="segment.bytes",
        ),
    ] = GIB
    internal_segment_bytes: Annotated[
        int | None,
        Is(
            Int(1),
            "Replaces segment.bytes, and may be smaller. For tests.",
            topic="internal.segment.bytes",
            hidden=True,
        ),
    ] = None
    log_roll_ms: Annotated[
        int | None,
        Is(Long(1), "The age at which a segment is rolled.", live=True, topic="segment.ms"),
    ] = None
    log_roll_hours: Annotated[
        int, Is(Int(1), "Used if log.roll.ms is not set.", topic="segment.ms", unit_ms=HOUR_MS)
    ] = 168
    log_roll_jitter_ms: Annotated[
        int | None,
        Is(
            Long(0),
            "The most that is taken off a segment's roll age at random.",
            live=True,
            topic="segment.jitter.ms",
        ),
    ] = None
    log_roll_jitter_hours: Annotated[
        int,
        Is(
            Int(0),
            "Used if log.roll.jitter.ms is not set.",
            topic="segment.jitter.ms",
            unit_ms=HOUR_MS,
        ),
    ] = 0
    log_index_size_max_bytes: Annotated[
        int,
        Is(
            Int(4),
            "The index size at which a segment is rolled.",
            live=True,
            topic="segment.index.bytes",
        ),
    ] = 10 * MIB
    log_index_interval_bytes: Annotated[
        int,
        Is(Int(0), "Log bytes between two index entries.", live=True, topic="index.interval.bytes"),
    ] = 4096
    log_preallocate: Annotated[
        bool,
        Is(
            Boolean(),
            "Has no effect: files grow as they are written.",
            live=True,
            topic="preallocate",
        ),
    ] = False

    message_max_bytes: Annotated[
        int, Is(Int(0), "The largest batch, as it is stored.", live=True, topic="max.message.bytes")
    ] = MIB + 12
    max_decompressed_message_bytes: Annotated[
        int,
        Is(
            Int(1, INT_MAX - 8),
            "The most that a batch may decompress to.",
            live=True,
            topic="max.decompressed.message.bytes",
        ),
    ] = 128 * MIB
    compression_type: Annotated[
        str,
        Is(
            Choice("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
            "The codec of stored batches; producer keeps each as it came.",
            live=True,
            topic="compression.type",
        ),
    ] = "producer"
    compression_gzip_level: Annotated[
        int,
        Is(
            Int(-1, 9, but=0),
            "The level at which the broker writes gzip.",
            live=True,
            topic="compression.gzip.level",
        ),
    ] = -1
    compression_lz4_level: Annotated[
        int,
        Is(
            Int(1, 17),
            "The level at which the broker writes lz4.",
            live=True,
            topic="compression.lz4.level",
        ),
    ] = 9
    compression_zstd_level: Annotated[
        int,
        Is(
            Int(-131072, 22),
            "The level at which the broker writes zstd.",
            live=True,
            topic="compression.zstd.level",
        ),
    ] = 3
    log_message_timestamp_type: Annotated[
        str,
        Is(
            Choice("CreateTime", "LogAppendTime"),
            "Whether the producer's clock or the broker's stamps records.",
            live=True,
            topic="message.timestamp.type",
        ),
    ] = "CreateTime"
    log_message_timestamp_before_max_ms: Annotated[
        int,
        Is(
            Long(0),
            "How far in the past a timestamp may be.",
            live=True,
            topic="message.timestamp.before.max.ms",
        ),
    ] = LONG_MAX
    log_message_timestamp_after_max_ms: Annotated[
        int,
        Is(
            Long(0),
            "How far in the future a timestamp may be.",
            live=True,
            topic="message.timestamp.after.max.ms",
        ),
    ] = HOUR_MS

    cordwood_write_caching: Annotated[
        bool,
        Is(
            Boolean(),
            "Acknowledge before the sync, as Kafka does. A power cut can then take records.",
            live=True,
            topic="cordwood.write.caching",
            hidden=True,
        ),
    ] = False
    log_flush_interval_messages: Annotated[
        int,
        Is(
            Long(1),
            "With write caching: the records between two syncs.",
            live=True,
            topic="flush.messages",
        ),
    ] = LONG_MAX
    log_flush_interval_ms: Annotated[
        int | None,
        Is(
            Long(0),
            "With write caching: the longest that a record stays unsynced.",
            live=True,
            topic="flush.ms",
        ),
    ] = None
    log_flush_scheduler_interval_ms: Annotated[
        int, Is(Long(1), "Used if log.flush.interval.ms is not set.", topic="flush.ms")
    ] = LONG_MAX
    log_flush_offset_checkpoint_interval_ms: Annotated[
        int, Is(Int(0), "How often recovery points are saved.")
    ] = MINUTE_MS
    log_flush_start_offset_checkpoint_interval_ms: Annotated[
        int, Is(Int(0), "How often log start offsets are saved.")
    ] = MINUTE_MS
    replica_high_watermark_checkpoint_interval_ms: Annotated[
        int, Is(Long(1), "How often high watermarks are saved.")
    ] = 5000
    cordwood_scrub_max_bytes_per_second: Annotated[
        int,
        Is(Long(0), "The most that the search for damage may read; 0 turns it off.", live=True),
    ] = 32 * MIB
    producer_id_expiration_ms: Annotated[
        int, Is(Int(1), "How long a silent producer is remembered.", live=True)
    ] = DAY_MS
    producer_id_expiration_check_interval_ms: Annotated[
        int, Is(Int(1), "How often silent producers are looked for.", hidden=True)
    ] = 10 * MINUTE_MS
