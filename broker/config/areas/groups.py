"""Consumer groups and their offsets."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import (
    INT_MAX,
    MAX_PARTITIONS,
    MIB,
    MINUTE_MS,
    Choice,
    Int,
    ListOf,
    Long,
    Short,
)


class GroupSettings:
    offsets_topic_num_partitions: Annotated[
        int, Is(Int(1, MAX_PARTITIONS), "Partitions of __consumer_offsets.")
    ] = 50
    offsets_topic_replication_factor: Annotated[
        int, Is(Short(1), "Replicas of __consumer_offsets, at most the broker count.")
    ] = 3
    offsets_topic_segment_bytes: Annotated[
        int, Is(Int(1), "The segment size of __consumer_offsets; at least 1 MiB is used.")
    ] = 100 * MIB
    offsets_retention_minutes: Annotated[int, Is(Int(1), "How long an unused offset is kept.")] = (
        10_080
    )
    offsets_retention_check_interval_ms: Annotated[
        int, Is(Long(1), "How often expired offsets are looked for.")
    ] = 10 * MINUTE_MS
    offset_metadata_max_bytes: Annotated[
        int, Is(Int(0), "The most metadata beside a committed offset.")
    ] = 4096

    group_initial_rebalance_delay_ms: Annotated[
        int, Is(Int(0), "How long a new classic group waits for more members.")
    ] = 3000
    group_min_session_timeout_ms: Annotated[
        int, Is(Int(), "The least session timeout of a classic member.")
    ] = 6000
    group_max_session_timeout_ms: Annotated[
        int, Is(Int(), "The greatest session timeout of a classic member.")
    ] = 30 * MINUTE_MS
    group_max_size: Annotated[int, Is(Int(1), "The most members of a classic group.")] = INT_MAX

    group_consumer_session_timeout_ms: Annotated[
        int, Is(Int(1), "The session timeout in the consumer protocol.")
    ] = 45_000
    group_consumer_min_session_timeout_ms: Annotated[
        int, Is(Int(1), "The least consumer.session.timeout.ms of a group.")
    ] = 45_000
    group_consumer_max_session_timeout_ms: Annotated[
        int, Is(Int(1), "The greatest consumer.session.timeout.ms of a group.")
    ] = MINUTE_MS
    group_consumer_heartbeat_interval_ms: Annotated[
        int, Is(Int(1), "The heartbeat interval in the consumer protocol.")
    ] = 5000
    group_consumer_min_heartbeat_interval_ms: Annotated[
        int, Is(Int(1), "The least consumer.heartbeat.interval.ms of a group.")
    ] = 5000
    group_consumer_max_heartbeat_interval_ms: Annotated[
        int, Is(Int(1), "The greatest consumer.heartbeat.interval.ms of a group.")
    ] = 15_000
    group_consumer_max_size: Annotated[
        int, Is(Int(1), "The most members of a group in the consumer protocol.")
    ] = INT_MAX
    group_consumer_assignors: Annotated[
        tuple[str, ...],
        Is(ListOf(Choice("uniform", "range")), "The assignors on offer; the first is the default."),
    ] = ("uniform", "range")
    group_consumer_migration_policy: Annotated[
        str,
        Is(
            Choice("bidirectional", "upgrade", "downgrade", "disabled"),
            "Which ways a live group may change protocol.",
        ),
    ] = "bidirectional"
