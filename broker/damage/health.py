"""Damage and losses, as reasons why a broker is unwell."""

from collections.abc import Iterator

from broker.replicas.manager import Partitions
from broker.runtime.health import Reason
from storage.directory.directory import DAMAGED_JOURNAL_FILE

LOST, DAMAGED, MISSING, OFFLINE = "records_lost", "damaged", "folder_missing", "offline"


def reasons(partitions: Partitions) -> list[Reason]:
    return [*_of_directories(partitions), *_of_partitions(partitions)]


def damaged_partitions(partitions: Partitions) -> int:
    found = _of_partitions(partitions)
    return len({(each.topic, each.partition) for each in found if each.kind != OFFLINE})


def _of_directories(partitions: Partitions) -> Iterator[Reason]:
    for volume in partitions.volumes:
        if volume.directory.had_damaged_journal:
            yield Reason(
                "journal_damaged",
                f"The journal was damaged, so the last records before a crash may be lost: see "
                f"{volume.directory.path}/{DAMAGED_JOURNAL_FILE}. "
                "To accept that: cordwood repair --journal --accept-loss",
            )


def _of_partitions(partitions: Partitions) -> Iterator[Reason]:
    for key, had in partitions.missing.items():
        text = (
            f"{key} is offline, because {had.folder} is gone, with the offsets below "
            f"{had.given_out}. Put it back and restart. {_how_to_accept(*key)}"
        )
        yield Reason(MISSING, text, *key, had.start or 0, had.given_out)
    for key, cause in partitions.failures.items():
        yield Reason(OFFLINE, f"{key} cannot be opened: {cause}.", *key)
    for partition in partitions.all():
        key, log = partition.key, partition.log
        if not partition.online:
            yield Reason(OFFLINE, f"{key} is offline after a disk error; see the log.", *key)
        for segment in log.damaged_segments:
            text = f"{key}: {segment.file.path} is damaged, and waits to be repaired."
            yield Reason(DAMAGED, text, *key)
        for loss in log.losses:
            heals = partition.missing_from is not None
            advice = "It will be copied from a replica." if heals else _how_to_accept(*key)
            yield Reason(LOST, f"{key}: {loss}. {advice}", *key, loss.first_offset, loss.end_offset)


def _how_to_accept(topic: str, index: int) -> str:
    return f"To accept the loss: cordwood repair {topic} --partition {index} --accept-loss"
