"""Opening a log again while it is in use: to set damage aside, or after cutting a follower's log
back to where it agrees with its leader's.

The calls are made on the loop and return a job: `run` on a thread, then `finish` on the loop.
From the call until `finish`, nothing may append to the log, read it, flush it or maintain it.
If `run` raises, the log must go offline. A crash at any step leaves a prefix of the old log.
"""

from protocol.topic_partition import TopicPartition
from storage.directory.directory import LogDirectory
from storage.directory.inventory import offsets_of
from storage.fs.folder import File
from storage.log.epochs import EPOCHS_FILE
from storage.log.flush import sync_topic_id
from storage.log.log import Log
from storage.log.losses import save_losses
from storage.recovery.startup import recover_log
from storage.segment.seek import position_of, slot_of
from storage.segment.segment import SNAPSHOT, parse_file_name


def truncate_to(
    directory: LogDirectory, partition: TopicPartition, log: Log, offset: int
) -> "Truncation | None":
    """Removes the batch that holds `offset`, and all after it. None if there is no such batch."""
    if offset >= log.end_offset:
        return None
    if offset < log.segments[0].base_offset:
        return restart_at(directory, partition, log, offset)
    slot = slot_of(log.segments, offset)
    segment = log.segments[slot]
    if segment.is_tiered:  # committed, so only an unclean election or damage asks for this
        return restart_at(directory, partition, log, log.segments[0].base_offset)
    position = position_of(segment, offset)
    if first_removed := segment.header_at(position):
        offset = min(offset, first_removed.base_offset)
    log.high_watermark = min(log.high_watermark, offset)
    _claim_at_most(log, segment.base_offset)  # `offset` may lie in a gap
    if log.cleaner_offset is not None:
        log.cleaner_offset = min(log.cleaner_offset, segment.base_offset)
    return Truncation(directory, partition, log, offset, slot + 1, position)


def restart_at(
    directory: LogDirectory, partition: TopicPartition, log: Log, offset: int
) -> "Truncation":
    """Empties the log, which then starts and ends at `offset`, higher or lower than before."""
    if offset < 0:
        raise ValueError(f"a log cannot start at offset {offset}")
    log.start_offset, log.high_watermark = max(log.start_offset, offset), offset
    _claim_at_most(log, offset)
    log.cleaner_offset = None
    return Truncation(directory, partition, log, offset, 0, 0)


def _claim_at_most(log: Log, offset: int) -> None:
    state = log.durability
    state.recovery_point = min(state.recovery_point, offset)
    state.synced_offset = min(state.synced_offset, offset)


class Reopening:
    """A job that opens a log again as a start would, but reads its damaged segments in full.

    That sets the damage aside. The log must have had a closing flush.
    """

    def __init__(self, log: Log) -> None:
        self._log = self._reopened = log

    def run(self) -> None:
        log = self._log
        suspects = [segment.base_offset for segment in log.damaged_segments]
        for segment in log.segments:
            segment.close()
        self._reopened = recover_log(
            log.folder, log.config, log.timeline, offsets_of(log), False, suspects
        )

    def finish(self) -> None:
        """The log may then want a flush."""
        log, reopened = self._log, self._reopened
        log.segments, log.end_offset = reopened.segments, reopened.end_offset
        log.producers, log.epochs = reopened.producers, reopened.epochs
        log.durability, log.notes = reopened.durability, reopened.notes
        log.manifest, log.losses = reopened.manifest, reopened.losses
        log.start_offset = max(log.start_offset, log.segments[0].base_offset)
        log.high_watermark = max(min(log.high_watermark, log.end_offset), log.start_offset)


class Truncation(Reopening):
    def __init__(
        self,
        directory: LogDirectory,
        partition: TopicPartition,
        log: Log,
        end_offset: int,
        kept_segments: int,
        last_size: int,
    ) -> None:
        super().__init__(log)
        self._directory, self._partition = directory, partition
        self._end_offset, self._kept, self._last_size = end_offset, kept_segments, last_size

    def run(self) -> None:
        log, folder = self._log, self._log.folder
        sync_topic_id(folder)  # without it, a folder that has no segment passes for a new one
        # First goes all that vouches for the batches, lest it vouch for those that replace them.
        self._directory.checkpoints.save({self._partition: log})
        cut = log.segments[max(self._kept - 1, 0) :]
        log.manifest.withdraw(cut, cut[0].base_offset if self._kept else 0)
        for name in reversed(folder.names()):
            parts = parse_file_name(name)
            if parts and parts[1] == SNAPSHOT and (not self._kept or parts[0] > self._end_offset):
                File(folder, name).unlink()
        folder.sync()
        for segment in reversed(log.segments[self._kept :]):
            log.retire(segment)
        if not self._kept:
            File(folder, EPOCHS_FILE).unlink()
        folder.sync()
        if self._kept:
            file = log.segments[self._kept - 1].file
            file.truncate(self._last_size)
            file.sync()
        for segment in log.segments[: self._kept]:
            segment.try_write_indexes()
        if log.start_offset > self._end_offset:  # only now, or a crash would bring records back
            log.start_offset = self._end_offset
            self._directory.checkpoints.save({self._partition: log})
        if log.losses:  # what lies after the cut is copied again
            end = self._end_offset if self._kept else 0
            save_losses(
                folder, (each for each in log.losses if each.final or each.first_offset < end)
            )
        super().run()
