"""Making a log durable.

A light flush syncs only batches. A full one also syncs the indexes, the leader epochs and the
manifest, and then writes producer snapshots. So a snapshot on disk proves that all below its offset
is synced, and recovery builds on that.
"""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from storage.fs.files import unless_disk_full
from storage.fs.folder import File, Folder
from storage.log.epochs import EPOCHS_FILE, EpochStart, LeaderEpochs, format_epochs
from storage.log.manifest import Listing, Manifest
from storage.log.producers import Producers
from storage.log.snapshots import capture_snapshot
from storage.log.topic_id import METADATA_FILE
from storage.segment.seek import slot_of
from storage.segment.segment import SNAPSHOT, Segment, file_name

# A log that is flushed often gets a full flush this often, which bounds what recovery reads.
FULL_FLUSH_BYTES = 32 * 1024 * 1024
# With snapshots this large, only the newest segments are sure to keep theirs.
LARGE_SNAPSHOT_BYTES = 64 * 1024
KEPT_SNAPSHOTS = 2


class Durability(Struct):
    """What of one log is known to be on disk, and what the next flush owes."""

    synced_offset: int = 0  # batches below it are synced, if only in the journal
    recovery_point: int = 0  # below this one, in their segments
    indexed_point: int = 0  # and below this one, their index entries too
    snapshot_offset: int = 0  # of the newest snapshot
    snapshot_position: int = 0  # of the same, in the active segment
    unsaved_snapshots: tuple[tuple[int, Callable[[], bytes]], ...] = ()
    loose_snapshots: tuple[int, ...] = ()  # at no segment's base; a newer one ends them
    saved_epochs: tuple[EpochStart, ...] = ()
    rolled: bool = False  # or repaired, since the last flush was prepared
    repairs: int = 0  # counts rewritten indexes, which a flush in progress does not cover
    fresh: bool = True  # not yet flushed by this process, so even its folder may be unsynced

    def note_roll(self, producers: Producers, base_offset: int) -> None:
        self.rolled = True
        self.take_snapshot(producers, base_offset, 0)
        self.loose_snapshots = tuple(at for at in self.loose_snapshots if at != base_offset)

    def note_repair(self, base_offset: int) -> None:
        self.rolled = True
        self.repairs += 1
        self.indexed_point = min(self.indexed_point, base_offset)

    def take_snapshot(self, producers: Producers, offset: int, position: int) -> None:
        self.snapshot_position = position
        if offset > self.snapshot_offset:
            self.snapshot_offset = offset
            self.unsaved_snapshots += ((offset, capture_snapshot(producers)),)


def sync_topic_id(folder: Folder) -> None:
    if (metadata := File(folder, METADATA_FILE)).exists():
        metadata.sync()
        metadata.close()


class Flush:
    """A job: `run` on a thread, then `finish` on the loop. One at a time for each log.

    If `run` raises, nobody can tell what reached the disk, and the log must go offline.
    """

    def __init__(
        self,
        folder: Folder,
        segments: list[Segment],
        state: Durability,
        epochs: LeaderEpochs,
        manifest: Manifest,
        full: bool,
    ) -> None:
        self.offset = segments[-1].next_offset  # the recovery point that `finish` sets
        self._folder, self._segments, self._state = folder, segments, state
        self._fresh, self._full = state.fresh, full
        self._batch_files = [s.file for s in segments[slot_of(segments, state.recovery_point) :]]
        self._index_files: list[File] = []
        self._snapshots = state.unsaved_snapshots
        self._loose_snapshots = state.loose_snapshots if self._snapshots else ()
        self._epochs = epochs.entries
        self._epochs_changed = epochs.entries != state.saved_epochs
        self._repairs = state.repairs
        self._can_complete = self._completed = False
        self._snapshot_bytes = 0
        self._sizes = [(each.base_offset, each.size) for each in segments] if full else []
        if full:
            self._save_manifest = partial(
                manifest.save, Listing.of(segments, epochs.entries), list(segments)
            )
            with unless_disk_full():
                for segment in segments[slot_of(segments, state.indexed_point) :]:
                    segment.write_indexes()
                    self._index_files += [index.file for index in segment.indexes if index.count]
                self._can_complete = True

    def run(self) -> None:
        for file in self._batch_files:
            file.sync()
        if not self._full:
            return
        if self._fresh:
            sync_topic_id(self._folder)
        for file in self._index_files:
            file.sync()
        self._folder.sync()
        if self._fresh:
            self._folder.parent().sync()
        self._complete()
        if self._completed and self._loose_snapshots:
            self._folder.sync()
            for offset in self._loose_snapshots:
                File(self._folder, file_name(offset, SNAPSHOT)).unlink()
        if self._completed and self._snapshot_bytes > LARGE_SNAPSHOT_BYTES:
            self._thin_out_snapshots()

    def _thin_out_snapshots(self) -> None:
        """Leaves no more bytes of older snapshots than of batches, which can stand in for them."""
        self._folder.sync()
        names, since = set(self._folder.names()), self._snapshot_bytes
        for base, size in self._sizes[:-KEPT_SNAPSHOTS]:
            if (name := file_name(base, SNAPSHOT)) in names:
                if since < self._snapshot_bytes:
                    File(self._folder, name).unlink()
                else:
                    since = 0
            since += size

    def _complete(self) -> None:
        # Without room for these the batches are durable all the same, and recovery reads more.
        with unless_disk_full():
            if self._can_complete:
                if self._epochs_changed:
                    self._folder.replace(EPOCHS_FILE, format_epochs(self._epochs))
                self._save_manifest()  # first, or an old gap below a snapshot would pass for a loss
                for offset, format_ in self._snapshots:
                    content = format_()
                    self._folder.write(file_name(offset, SNAPSHOT), content, sync=True)
                    self._snapshot_bytes = len(content)
                self._completed = True

    def finish(self) -> None:
        state = self._state
        state.recovery_point = max(state.recovery_point, self.offset)
        state.synced_offset = max(state.synced_offset, self.offset)
        state.fresh = False
        if not self._completed:
            return
        if state.repairs == self._repairs:
            state.indexed_point = self.offset
        state.saved_epochs = self._epochs
        state.unsaved_snapshots = state.unsaved_snapshots[len(self._snapshots) :]
        if self._snapshots:
            bases = {segment.base_offset for segment in self._segments}
            state.loose_snapshots = tuple(at for at, _ in self._snapshots if at not in bases)
