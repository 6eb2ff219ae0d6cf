"""Remembers, across restarts, where a replica lost records to damage and has to copy them again."""

from contextlib import suppress

from broker.replicas.partition import Partition
from storage.fs.folder import File

HOLE_FILE = "missing-from-offset"


def note_hole(partition: Partition) -> None:
    """From what recovery has found, at this start or an earlier one."""
    folder = partition.log.folder
    offsets = [note.offset for note in partition.log.notes if note.offset is not None]
    with suppress(ValueError):
        offsets.append(int(folder.read(HOLE_FILE) or b""))
    if offsets:
        partition.hole = min(offsets)
        try:
            folder.replace(HOLE_FILE, b"%d\n" % partition.hole)
            folder.sync()
        except OSError as error:
            partition.fail(error)


def forget_hole(partition: Partition) -> None:
    if partition.hole is not None:
        partition.hole = None
        with suppress(OSError):  # a stale note only makes it copy again
            File(partition.log.folder, HOLE_FILE).unlink()
