"""Notices partitions whose folders are gone, by having each data directory list them all."""

from collections.abc import Container, Iterable, Sequence

from broker.replicas.partition import Partition
from broker.replicas.volume import Volume
from protocol.topic_partition import TopicPartition
from storage.directory.inventory import Entries, offsets_of
from storage.log.log import log_id


def find_missing(volumes: Sequence[Volume], found: Container[TopicPartition]) -> Entries:
    """From every directory's inventory. A topic may have been deleted since."""
    missing: Entries = {}
    for volume in volumes:
        checkpoints = volume.directory.checkpoints
        for key, had in (checkpoints.elsewhere | checkpoints.entries()).items():
            if key in found or not had.durable:
                continue
            # A power cut can take the folder of a new partition, which is then all in the journal.
            id_ = log_id(had.topic_id or b"", key.partition)
            if had.recovery_point or not any(each.directory.journal.holds(id_) for each in volumes):
                missing[key] = max(had, missing.get(key, had), key=lambda each: each.given_out)
    return missing


def known_beside(
    volume: Volume, volumes: Sequence[Volume], partitions: Iterable[Partition]
) -> Entries:
    """What its inventory says of the partitions in the other directories."""
    known: Entries = {}
    for other in volumes:
        if other is not volume:
            known |= other.directory.checkpoints.entries()
    return known | {p.key: offsets_of(p.log) for p in partitions if p.volume is not volume}
