"""A replica that has lost records: it gives up its place, and copies them again from its leader.

Where it has to begin is remembered across restarts.
"""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from broker.metadata import leadership
from broker.metadata.leadership import Conditions
from broker.metadata.partition_updates import update_partitions
from broker.metadata.service import Metadata
from broker.metadata.topics import PartitionState, Topic
from broker.replicas.partition import Partition
from protocol.errors import KafkaError
from storage.fs.folder import File
from storage.log.losses import save_losses

MISSING_FILE = "missing-from-offset"
RETRY_SECONDS = 0.2


def note_missing_offsets(partition: Partition) -> None:
    """From what recovery has found, at this start or an earlier one."""
    log = partition.log
    offsets = [note.offset for note in log.notes if note.offset is not None]
    offsets += [loss.first_offset for loss in log.losses if not loss.final]
    with suppress(ValueError):
        offsets.append(int(log.folder.read(MISSING_FILE) or b""))
    if offsets:
        partition.missing_from = min(offsets)
        try:
            log.folder.replace(MISSING_FILE, b"%d\n" % partition.missing_from)
            log.folder.sync()
        except OSError as error:
            partition.fail(error)


def forget_missing_offsets(partition: Partition) -> None:
    """It is about to copy the records again, or else it leads, and they are gone for good."""
    log = partition.log
    if partition.missing_from is not None:
        partition.missing_from = None
        with suppress(OSError):  # a stale note only makes it copy again
            if log.losses:
                log.losses = tuple(replace(loss, final=True) for loss in log.losses)
                save_losses(log.folder, log.losses)
            File(log.folder, MISSING_FILE).unlink()


async def resign(metadata: Metadata, partition: Partition) -> None:
    """After a repair: if it has lost records, returns once the cluster no longer relies on it."""
    note_missing_offsets(partition)
    node_id = metadata.image.config.settings.node_id

    def decide(topic: Topic, index: int, conditions: Conditions) -> PartitionState:
        state = topic.partitions[index]
        if (topic.id, index) != (partition.topic_id, partition.index):
            return state
        # With a new epoch the leader forgets how far this replica had come.
        distrusted = leadership.distrust(state, node_id, conditions, emptied=False)
        return replace(distrusted, leader_epoch=state.leader_epoch + 1)

    while partition.missing_from is not None:
        try:
            await update_partitions(metadata, [partition.topic], decide)
            return
        except KafkaError:
            await asyncio.sleep(RETRY_SECONDS)
