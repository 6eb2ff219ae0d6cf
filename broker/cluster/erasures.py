"""How pending erasures bear on replication."""

from broker.maintenance.erasing import ERASE_JOBS
from broker.metadata.image import Image
from broker.partitions.partition import Partition


def owes_erase(image: Image, partition: Partition, replica: int) -> bool:
    """Whether that broker's copy of the partition may still hold a key that has been erased."""
    return any(
        job.topic_id == partition.topic_id and (partition.index, replica) in job.owed
        for job in image.rows(ERASE_JOBS).values()
    )
