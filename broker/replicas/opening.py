"""Opens or creates the logs of partitions, and reports what opening them has found."""

from collections.abc import Container, Sequence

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
    wanted: list[Wanted],
    on_disk: Container[TopicPartition],
    volumes: Sequence[Volume],
    config: EffectiveConfig,
) -> list[Log | OSError]:
    """Blocks."""
    expiration_ms = config.settings.producer_id_expiration_ms
    logs: list[Log | OSError] = []
    for topic, index, volume in wanted:
        key, log_config = TopicPartition(topic.name, index), config.log_config(topic.config)
        id_ = log_id(topic.id, index)
        try:
            _refuse_if_moved(id_, volume, volumes)
            if key in on_disk or volume.directory.journal.holds(id_):
                logs.append(volume.directory.open_log(key, log_config, expiration_ms, topic.id))
            else:
                logs.append(volume.directory.create_log(key, topic.id, log_config))
        except OSError as error:
            logs.append(error)
    return logs


def _refuse_if_moved(id_: bytes, volume: Volume, volumes: Sequence[Volume]) -> None:
    """A log answers to one journal only, so another one would replay over what it goes on to do."""
    for other in volumes:
        if other is not volume and other.directory.journal.holds(id_):
            raise OSError(
                f"its last records are in the journal of {other.directory.path}. Move its folder "
                "back there, and start and stop the broker before you move it again"
            )


def report_recovery(name: str, log: Log, known: tuple[Loss, ...] = ()) -> None:
    """Logs what opening a log has found, and its losses other than the `known` ones."""
    for note in log.notes:
        facts = to_builtins(note)
        logger.warning(facts.pop("finding"), partition=name, **facts)
    for loss in log.losses:
        if loss not in known:
            logger.error("records lost", partition=name, loss=str(loss))
