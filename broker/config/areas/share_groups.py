"""Share groups and their dead letters."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import HOUR_MS, MAX_PARTITIONS, MIB, MINUTE_MS, Boolean, Int, Short, Text


class ShareGroupSettings:
    group_share_session_timeout_ms: Annotated[
        int, Is(Int(1), "The session timeout in a share group.")
    ] = 45_000
    group_share_min_session_timeout_ms: Annotated[
        int, Is(Int(1), "The least share.session.timeout.ms of a group.")
    ] = 45_000
    group_share_max_session_timeout_ms: Annotated[
        int, Is(Int(1), "The greatest share.session.timeout.ms of a group.")
    ] = MINUTE_MS
    group_share_heartbeat_interval_ms: Annotated[
        int, Is(Int(1), "The heartbeat interval in a share group.")
    ] = 5000
    group_share_min_heartbeat_interval_ms: Annotated[
        int, Is(Int(1), "The least share.heartbeat.interval.ms of a group.")
    ] = 5000
    group_share_max_heartbeat_interval_ms: Annotated[
        int, Is(Int(1), "The greatest share.heartbeat.interval.ms of a group.")
    ] = 15_000
    group_share_max_size: Annotated[int, Is(Int(1, 1000), "The most members of a share group.")] = (
        200
    )
    group_share_max_share_sessions: Annotated[
        int, Is(Int(1), "The most share consumers that fetch from one broker.")
    ] = 2000

    group_share_record_lock_duration_ms: Annotated[
        int, Is(Int(1000, HOUR_MS), "How long a member has to acknowledge a record.")
    ] = 30_000
    group_share_min_record_lock_duration_ms: Annotated[
        int, Is(Int(1000, 30_000), "The least share.record.lock.duration.ms of a group.")
    ] = 15_000
    group_share_max_record_lock_duration_ms: Annotated[
        int, Is(Int(30_000, HOUR_MS), "The greatest share.record.lock.duration.ms of a group.")
    ] = MINUTE_MS
    group_share_delivery_count_limit: Annotated[
        int, Is(Int(2, 10), "How often a record is delivered before it is given up.")
    ] = 5
    group_share_min_delivery_count_limit: Annotated[
        int, Is(Int(2, 5), "The least share.delivery.count.limit of a group.")
    ] = 2
    group_share_max_delivery_count_limit: Annotated[
        int, Is(Int(5, 25), "The greatest share.delivery.count.limit of a group.")
    ] = 10
    group_share_partition_max_record_locks: Annotated[
        int,
        Is(Int(100, 10_000), "The most records of a partition that are delivered and unfinished."),
    ] = 2000
    group_share_min_partition_max_record_locks: Annotated[
        int, Is(Int(100, 2000), "The least share.partition.max.record.locks of a group.")
    ] = 100
    group_share_max_partition_max_record_locks: Annotated[
        int, Is(Int(2000, 10_000), "The greatest share.partition.max.record.locks of a group.")
    ] = 4000

    errors_deadletterqueue_auto_create_topics_enable: Annotated[
        bool, Is(Boolean(), "Whether a missing dead-letter topic is created.", live=True)
    ] = False
    errors_deadletterqueue_topic_name_prefix: Annotated[
        str, Is(Text(), "What the names of dead-letter topics must start with.", live=True)
    ] = "dlq."

    share_coordinator_state_topic_num_partitions: Annotated[
        int, Is(Int(1, MAX_PARTITIONS), "Partitions of __share_group_state.")
    ] = 50
    share_coordinator_state_topic_replication_factor: Annotated[
        int, Is(Short(1), "Replicas of __share_group_state, at most the broker count.")
    ] = 3
    share_coordinator_state_topic_min_isr: Annotated[
        int, Is(Short(1), "The min.insync.replicas of __share_group_state.")
    ] = 2
    share_coordinator_state_topic_segment_bytes: Annotated[
        int, Is(Int(1), "The segment size of __share_group_state; at least 1 MiB is used.")
    ] = 100 * MIB
