"""The settings of one log, already validated. Each field is a topic key, spelt with underscores."""

from msgspec import Struct

UNLIMITED = 2**63 - 1


class LogConfig(Struct, frozen=True, kw_only=True):
    """Has no defaults: those are declared once, with the broker's settings."""

    compact: bool  # cleanup.policy includes "compact"
    delete: bool  # cleanup.policy includes "delete"
    segment_bytes: int
    segment_ms: int
    segment_jitter_ms: int
    segment_index_bytes: int
    index_interval_bytes: int
    preallocate: bool
    retention_ms: int
    retention_bytes: int
    retention_groups: tuple[str, ...]  # cordwood.retention.groups
    retention_consumed_ms: int  # cordwood.retention.consumed.ms
    tiered: bool  # remote.storage.enable, with a bucket, and not remote.log.copy.disable
    drops_tiered: bool  # remote.log.delete.on.disable, and not remote.storage.enable
    local_retention_ms: int  # never -2, which stands for retention.ms
    local_retention_bytes: int  # likewise
    file_delete_delay_ms: int
    delete_retention_ms: int
    min_cleanable_dirty_ratio: float
    min_compaction_lag_ms: int
    max_compaction_lag_ms: int
    max_message_bytes: int
    max_decompressed_message_bytes: int
    compression_type: str
    compression_gzip_level: int
    compression_lz4_level: int
    compression_zstd_level: int
    log_append_time: bool  # message.timestamp.type is LogAppendTime
    message_timestamp_before_max_ms: int
    message_timestamp_after_max_ms: int
    min_insync_replicas: int
    write_caching: bool  # cordwood.write.caching, or the broker never syncs
    flush_messages: int
    flush_ms: int
    unclean_leader_election_enable: bool
    cleanup_on_time: bool  # cordwood.cleanup.on.time
    schema_validation: tuple[str, ...]  # "key" and "value", for cordwood.*.schema.validation
