"""A data directory's `inventory`: the broker's partitions, and how far each has come.

It repeats Kafka's checkpoint files and the broker's identity under a CRC. It outlives a partition's
folder, and lists the partitions of the other data directories too, so that a start notices any that
are gone.
"""

from msgspec import Struct

from protocol.topic_partition import TopicPartition
from storage.log.checkpoint_format import Offsets
from storage.log.log import Log, split_log_id

INVENTORY_FILE = "inventory"


Entries = dict[TopicPartition, Offsets]


class Inventory(Struct, frozen=True):
    cluster_id: str
    node_id: int
    partitions: list[tuple[TopicPartition, Offsets]]


def offsets_of(log: Log) -> Offsets:
    return Offsets(
        # Unlike Kafka, also a start at the first base: what came before may not be gone for good.
        log.start_offset or None,
        log.cleaner_offset,
        log.recovery_point,
        log.high_watermark,
        log.durability.synced_offset,
        log.end_offset,
        split_log_id(log.id)[0],
        log.folder.path,
    )
