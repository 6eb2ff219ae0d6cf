"""Mends a damaged segment in place, with the pieces of its copy."""

from contextlib import suppress
from functools import partial

import structlog

from broker.bucket.backup import Backup
from broker.replicas.partition import Partition
from storage.recovery.scrub import AbortFinder, scrub_segment
from storage.remote.errors import BucketError, DamagedObject
from storage.remote.history import History
from storage.remote.pieces import SegmentCopy
from storage.segment.checking import Epochs
from storage.segment.segment import Checks, DamagedSegment, Segment

logger = structlog.get_logger()


async def heal(backup: Backup, partition: Partition) -> None:
    """Leaves as damaged what the bucket lacks.

    Raises BucketError if it cannot be asked now. The damage then waits, for setting it aside
    would give up records that the bucket has.
    """
    if (history := backup.history) is None:
        raise BucketError("the bucket has not answered yet")
    log = partition.log
    async with partition.maintenance:
        for segment in log.damaged_segments:
            copy = None if segment.is_tiered else _copy_of(history, log.id, segment)
            if partition.online and copy:
                is_active = segment is log.segments[-1]
                if not segment.file.exists() and (is_active or copy.size < segment.size):
                    continue  # appends still reach the file, by its descriptor
                mend = partial(_mend, history, segment.snapshot(), copy, log.epochs.entries)
                with suppress(DamagedSegment, DamagedObject, OSError):
                    size = await backup.on_thread(mend)
                    segment.checks.damaged_at = None
                    logger.warning("healed from the bucket", file=segment.file.path, bytes=size)
    partition.announce()


def _copy_of(history: History, log_id: bytes, segment: Segment) -> SegmentCopy | None:
    if (copy := history.confirmed.get(segment.file)) is None and log_id in history.state.logs:
        # No point has been saved since the start, perhaps because of this damage.
        copy = history.state.logs[log_id].segments.get(segment.base_offset)
        if copy and (copy.size, copy.next_offset) != (segment.size, segment.next_offset):
            return None
    return copy


def _mend(history: History, segment: Segment, copy: SegmentCopy, epochs: Epochs) -> int:
    """Returns how much was written. Raises DamagedSegment if that was not all."""
    file, size = segment.file, 0
    if not file.exists():
        file.create()
        file.folder.open_files.drop(file)
    for piece in copy.pieces():
        with suppress(OSError):  # writing is what replaces a bad sector
            if piece.matches(file.open().read(piece.start, piece.size)):
                continue
        data = piece.read(history.bucket, history.cluster_id)
        file.folder.files.write(file.open(), data, piece.start)
        size += piece.size
    file.sync()
    file.folder.sync()
    segment.checks = Checks()  # for this snapshot alone
    for _ in scrub_segment(segment, epochs, AbortFinder()):
        pass
    return size
