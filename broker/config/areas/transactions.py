"""The transaction coordinator."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import DAY_MS, HOUR_MS, MAX_PARTITIONS, MIB, MINUTE_MS, Int, Short


class TransactionSettings:
    transaction_state_log_num_partitions: Annotated[
        int, Is(Int(1, MAX_PARTITIONS), "Partitions of __transaction_state.")
    ] = 50
    transaction_state_log_replication_factor: Annotated[
        int, Is(Short(1), "Replicas of __transaction_state, at most the broker count.")
    ] = 3
    transaction_state_log_min_isr: Annotated[
        int, Is(Int(1), "The min.insync.replicas of __transaction_state.")
    ] = 2
    transaction_state_log_segment_bytes: Annotated[
        int, Is(Int(1), "The segment size of __transaction_state; at least 1 MiB is used.")
    ] = 100 * MIB
    transaction_max_timeout_ms: Annotated[
        int, Is(Int(1), "The longest timeout that a producer may ask for.")
    ] = 15 * MINUTE_MS
    transaction_remove_expired_transaction_cleanup_interval_ms: Annotated[
        int, Is(Int(1), "How often unused transactional ids are looked for.")
    ] = HOUR_MS
    transactional_id_expiration_ms: Annotated[
        int, Is(Int(1), "How long an unused transactional id is kept.")
    ] = 7 * DAY_MS
