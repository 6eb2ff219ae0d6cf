"""How the broker's own topics are laid out when they are first needed."""

from broker.config.kinds import MIN_SEGMENT_BYTES
from broker.config.settings import Settings
from broker.metadata.topics import OFFSETS_TOPIC, SCHEMAS_TOPIC, SHARE_STATE_TOPIC


def internal_topic_layout(name: str, settings: Settings) -> tuple[int, int, dict[str, str]]:
    """Partition count, replication factor and topic settings."""
    if name == SCHEMAS_TOPIC:
        config = {
            "cleanup.policy": "compact",
            "cordwood.write.caching": "false",  # an id that a power cut took would be given again
            "max.message.bytes": str(8 << 20),  # a schema grows when it is quoted
            "unclean.leader.election.enable": "false",
        }
        return 1, settings.offsets_topic_replication_factor, config
    if name == OFFSETS_TOPIC:
        config = {
            "cleanup.policy": "compact",
            "compression.type": "producer",
            "segment.bytes": str(max(settings.offsets_topic_segment_bytes, MIN_SEGMENT_BYTES)),
        }
        return (
            settings.offsets_topic_num_partitions,
            settings.offsets_topic_replication_factor,
            config,
        )
    if name == SHARE_STATE_TOPIC:
        segment_bytes = settings.share_coordinator_state_topic_segment_bytes
        config = {
            "cleanup.policy": "compact",
            "compression.type": "producer",
            "min.insync.replicas": str(settings.share_coordinator_state_topic_min_isr),
            "segment.bytes": str(max(segment_bytes, MIN_SEGMENT_BYTES)),
            "unclean.leader.election.enable": "false",
        }
        return (
            settings.share_coordinator_state_topic_num_partitions,
            settings.share_coordinator_state_topic_replication_factor,
            config,
        )
    config = {
        "cleanup.policy": "compact",
        "compression.type": "uncompressed",
        "min.insync.replicas": str(settings.transaction_state_log_min_isr),
        "segment.bytes": str(max(settings.transaction_state_log_segment_bytes, MIN_SEGMENT_BYTES)),
        "unclean.leader.election.enable": "false",
    }
    return (
        settings.transaction_state_log_num_partitions,
        settings.transaction_state_log_replication_factor,
        config,
    )
