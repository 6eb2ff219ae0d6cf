"""Opens or creates the logs of partitions, and reports what opening them has found."""

from collections.abc import Container

import structlog
from msgspec import to_builtins

from broker.config.effective import EffectiveConfig
from broker.metadata.topics import Topic
from broker.replicas.volume import Volume
from protocol.topic_partition import TopicPartition
from storage.log.log import Log, log_id
from storage.log.losses import Loss

logger = structlog.get_logger()

Wanted = tuple[Topic, int, Volume]


def open_logs(
    wanted: list[Wanted], on_disk: Container[TopicPartition], config: EffectiveConfig
) -> list[Log | OSError]:
    """Blocks."""
    expiration_ms = config.settings.producer_id_expiration_ms
    logs: list[Log | OSError] = []
    for topic, index, volume in wanted:
        key, log_config = TopicPartition(topic.name, index), config.log_config(topic.config)
        try:
            if key in on_disk or volume.directory.journal.holds(log_id(topic.id, index)):
                logs.append(volume.directory.open_log(key, log_config, expiration_ms, topic.id))
            else:
                logs.append(volume.directory.create_log(key, topic.id, log_config))
        except OSError as error:
            logs.append(error)
    return logs


def report_recovery(name: str, log: Log, known: tuple[Loss, ...] = ()) -> None:
    """Logs what opening a log has found, and its losses other than the `known` ones."""
    for note in log.notes:
        facts = to_builtins(note)
        logger.warning(facts.pop("finding"), partition=name, **facts)
    for loss in log.losses:
        if loss not in known:
            logger.error("records lost", partition=name, loss=str(loss))
