"""Opening a log, in the same way after a clean stop and after a crash.

The newest snapshot proves that all below its offset is synced (see `flush`). That part is loaded
from the indexes, and only the rest is read. A clean stop leaves a snapshot at the very end.
"""

from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from protocol.records.batch import PREFIX_SIZE, BatchHeader
from storage.clock import Timeline
from storage.config import LogConfig
from storage.fs.files import unless_disk_full
from storage.fs.folder import File, Folder
from storage.log.checkpoint_format import Offsets
from storage.log.epochs import EPOCHS_FILE, NO_EPOCH, LeaderEpochs, parse_epochs
from storage.log.flush import Durability
from storage.log.log import Log
from storage.log.manifest import Listing, Manifest
from storage.log.notes import Finding
from storage.recovery.audit import Audit
from storage.recovery.files import LogFiles
from storage.recovery.loading import (
    empty_index,
    fits,
    has_moved_up,
    resume,
    resume_aborts,
    sound_batches,
)
from storage.recovery.quarantine import has_sound_batch, remove_damage
from storage.recovery.transactions import batches_from, replace_markers
from storage.segment.checking import take_on_trust
from storage.segment.index import ABORT_ENTRY, Index
from storage.segment.seek import slot_of
from storage.segment.segment import TXN_INDEX, DamagedSegment, Segment

_NO_LIMIT = 2**63 - 1


def recover_log(
    folder: Folder,
    config: LogConfig,
    timeline: Timeline,
    saved: Offsets,
    was_clean: bool,
    suspects: Collection[int] = (),
) -> Log:
    """The segments whose bases are among the `suspects` are read in full."""
    names = folder.names()
    audit = Audit(folder, names, saved)
    suspects = {*suspects, *(listed.base_offset for listed in audit.wrong_aborts)}
    while True:
        recovery = _Recovery(folder, names, config, saved, was_clean, audit)
        if not audit.listing.segments and recovery.has_had_transactions:
            suspects = {*suspects, *recovery.bases}  # nothing vouches for their `.txnindex`
        recovery.load(suspects)
        floor = max(saved.start or 0, audit.durable)  # offsets below it are never given out again
        if recovery.segments[-1].next_offset < floor:
            recovery.skip_to(floor)
        elif not recovery.end_lost_transactions():
            return recovery.finish(timeline)
        recovery.close_files()
        names = folder.names()


class _Recovery:
    def __init__(
        self,
        folder: Folder,
        names: list[str],
        config: LogConfig,
        saved: Offsets,
        was_clean: bool,
        audit: Audit,
    ) -> None:
        self._folder, self._config, self._audit = folder, config, audit
        self._saved, self._was_clean, self._note = saved, was_clean, audit.note
        self.segments: list[Segment] = []
        self._doubted_aborts: list[Segment] = []
        self._files = LogFiles(folder, names, saved, audit)
        self.synced, self._producers = self._files.newest_snapshot(_NO_LIMIT)
        audit.durable = max(audit.durable, self.synced)
        audit.snapshot = audit.snapshot or (self.synced, dict(self._producers.open_transactions))
        self._state = Durability(
            synced_offset=self.synced,
            recovery_point=self.synced,
            indexed_point=self.synced,
            snapshot_offset=self.synced,
        )
        self._epochs = LeaderEpochs()
        self.bases = self._files.bases
        self.has_had_transactions = any(name.endswith(TXN_INDEX) for name in names) or any(
            each.coordinator_epoch >= 0 for each in self._producers.by_id.values()
        )

    def load(self, suspects: Collection[int]) -> None:
        has_epochs = self._load_epochs()
        waiting, unlisted = (
            self._files.bases[::-1],
            max(self.synced, self._audit.listing.end_offset),
        )
        while waiting:
            base = waiting.pop()
            limit = waiting[-1] if waiting else _NO_LIMIT
            if base > self.synced:
                self._state.note_roll(self._producers, base)
            if tiered := self._files.tiered.get(base):
                self.segments.append(tiered)
                continue
            segment = self._load_synced_part(base, limit, base in suspects)
            self._scan(segment, limit)
            is_whole = (segment.next_offset, segment.size) == (limit, segment.file.open().size())
            if not is_whole and self._undo_unsynced_rolls(waiting):
                self._scan(segment, limit := _NO_LIMIT)
            if segment.size < segment.file.open().size():
                note, salvaged = remove_damage(segment, limit, self._audit)
                self._audit.notes.append(note)
                if salvaged is not None:
                    waiting.append(salvaged)
                if salvaged == base:
                    continue
            elif unlisted <= segment.next_offset < limit < _NO_LIMIT:
                self._note(Finding.MISSING_OFFSETS, segment.file, segment.next_offset)
            if waiting or self._was_clean:
                segment.index_max_timestamp()
            self.segments.append(segment)
        self._audit.look_for_gaps(self.segments)
        if not has_epochs and self.synced > max(self._files.bases[0], self._saved.start or 0):
            self._rebuild_epochs()
        for segment in self._doubted_aborts:
            if segment in self.segments:
                self._rebuild_aborts(segment)

    def _undo_unsynced_rolls(self, later: list[int]) -> bool:
        """A power cut can spare a new, batchless segment, and take the end of the one before."""
        if not later or later[-1] <= max(self._audit.durable, self._saved.start or 0):
            return False
        segments = [Segment(self._folder, base) for base in later]
        if any(map(has_sound_batch, segments)):
            return False
        for segment in segments:
            segment.unlink()
        self._folder.sync()  # before the log grows past their bases
        later.clear()
        return True

    def _load_synced_part(self, base: int, limit: int, is_suspect: bool) -> Segment:
        segment = Segment(self._folder, base)
        if base >= self.synced:
            resume_aborts(segment, self.synced)
        elif not is_suspect and self._resume(segment, limit):
            take_on_trust(segment)
            return segment
        else:
            segment.close()
            segment = Segment(self._folder, base)
            if not is_suspect:
                self._note(Finding.REBUILT_INDEX, segment.file)
            self._state.note_repair(base)
            self._doubted_aborts.append(segment)  # whatever took one index may have taken this
        empty_index(segment.offset_index.file)
        empty_index(segment.time_index.file)
        return segment

    def _resume(self, segment: Segment, limit: int) -> bool:
        sealed = self._was_clean or limit <= self.synced
        if not resume(segment, min(self.synced, limit), sealed, self._config.index_interval_bytes):
            return False
        listed = self._audit.listed.get(segment.base_offset)
        is_all_there = listed and segment.next_offset >= listed.next_offset
        if listed and is_all_there and segment.max_timestamp < listed.max_timestamp:
            return False
        if segment.offset_index.pending:
            self._note(Finding.REBUILT_INDEX, segment.file)
        return resume_aborts(segment, self.synced)

    def _scan(self, segment: Segment, limit: int) -> None:
        interval, epochs = self._config.index_interval_bytes, self._epochs
        listed = self._audit.listed.get(segment.base_offset)
        ends = [listed.next_offset] if listed else []
        if limit == _NO_LIMIT:
            ends += self.synced, self._audit.durable
        for header, chunk, at in sound_batches(segment.file, segment.size):
            if not fits(segment, header, limit) or (
                header.base_offset > segment.next_offset and has_moved_up(segment, header, ends)
            ):
                break
            if header.base_offset < self.synced:
                self._restore_epoch(segment, header)
            segment.track(header.last_offset, header.max_timestamp, header.size, interval)
            if header.base_offset < self.synced:
                continue
            epochs.assign(header.leader_epoch, header.base_offset)
            if aborted := self._producers.replay(header, chunk, at):
                segment.add_aborted(aborted)

    def _restore_epoch(self, segment: Segment, header: BatchHeader) -> None:
        """No CRC covers a batch's leader epoch, but the log has it a second time."""
        epoch, file = self._epochs.epoch_at(header.base_offset), segment.file
        if epoch != header.leader_epoch and NO_EPOCH not in (epoch, header.leader_epoch):
            position = segment.size + PREFIX_SIZE
            self._folder.files.write(file.open(), epoch.to_bytes(4), position)
            self._note(Finding.RESTORED_EPOCH, file)

    def _load_epochs(self) -> bool:
        with suppress(ValueError):
            self._epochs = parse_epochs(self._folder.read(EPOCHS_FILE) or b"")
        self._state.saved_epochs = self._epochs.entries
        listing = self._audit.listing
        if listing.end_offset >= self.synced > 0 and listing.epochs != self._epochs.entries:
            self._epochs, self._state.rolled = LeaderEpochs(listing.epochs), True
            if self._was_clean:
                self._note(Finding.REBUILT_INDEX, File(self._folder, EPOCHS_FILE))
        has_epochs = bool(self._epochs.entries)
        self._epochs.drop_from(self.synced)
        return has_epochs

    def _rebuild_epochs(self) -> None:
        self._epochs = LeaderEpochs()
        for segment in [each for each in self.segments if not each.is_tiered]:
            with suppress(DamagedSegment):
                for _, header in segment.headers(0, segment.size):
                    self._epochs.assign(header.leader_epoch, header.base_offset)
        if self._epochs.entries:
            self._note(Finding.REBUILT_INDEX, File(self._folder, EPOCHS_FILE))
            self._state.rolled = True

    def _rebuild_aborts(self, segment: Segment) -> None:
        offset, producers = self._files.newest_snapshot(segment.base_offset)
        earlier = self.segments[slot_of(self.segments, offset) : self.segments.index(segment) + 1]
        index = segment.txn_index = Index(segment.txn_index.file, ABORT_ENTRY)
        segment.aborts_crc = 0
        for source in [each for each in earlier if not each.is_tiered]:
            for header, chunk, at in sound_batches(source.file, 0):
                aborted = header.base_offset >= offset and producers.replay(header, chunk, at)
                if aborted and source is segment:
                    segment.add_aborted(aborted)
        if (self._folder.read(index.file.name) or b"") == index.pending:
            index.pending = bytearray()
            return
        self._note(Finding.REBUILT_INDEX, index.file)
        with unless_disk_full():
            self._folder.replace(index.file.name, index.pending)
            self._folder.sync()
            index.pending = bytearray()
        index.file.close()

    def skip_to(self, offset: int) -> None:
        """Leaves files that, when they are loaded, end at `offset`."""
        folder, end_offset = self._folder, self.segments[-1].next_offset
        if end_offset < (self._saved.start or 0):  # all was deleted, so its producers go too
            for segment in reversed(self.segments):
                segment.unlink()
        Segment(folder, offset).create_files()
        self._files.drop_snapshots_after(end_offset)  # they tell of batches that are not there

    def end_lost_transactions(self) -> bool:
        """True if that has changed the files, which then have to be loaded again."""
        audit = self._audit
        losses = [each for each in audit.losses if not each.examined]
        for loss in losses:
            offset, after = self._files.newest_snapshot(loss.end_offset)
            if offset == loss.end_offset > self.bases[0]:
                audit.open_at.setdefault(offset, after.open_transactions)
        for loss in losses:
            offset, before = self._files.newest_snapshot(loss.first_offset)
            for header, chunk, at in batches_from(self.segments, offset):
                if header.base_offset >= loss.end_offset:
                    break
                before.replay(header, chunk, at)
            if not before.open_transactions or loss.first_offset < self._files.bases[0]:
                audit.amend(loss, replace(loss, examined=True))
                continue
            epoch = self._epochs.epoch_at(loss.first_offset)
            evidence = audit.evidence(loss)
            examined, markers = replace_markers(loss, before, self.segments, evidence, epoch)
            if not (markers or examined.aborted or examined.undecided):
                audit.amend(loss, examined)
                continue
            self._files.drop_snapshots_after(loss.first_offset)  # so the aborts are found anew
            if markers:
                gap = Segment(self._folder, loss.first_offset).file
                self._folder.replace(gap.name, (self._folder.read(gap.name) or b"") + markers)
                audit.listed.pop(loss.first_offset, None)
            audit.amend(loss, examined)
            return True
        return False

    def finish(self, timeline: Timeline) -> Log:
        segments, state, saved = self.segments, self._state, self._saved
        bases = {segment.base_offset for segment in segments}
        state.loose_snapshots = tuple(
            offset for offset in self._files.snapshots if offset not in bases
        )
        for segment in segments:
            segment.try_write_indexes()
        self.close_files()
        log = Log(
            self._folder,
            self._config,
            timeline,
            segments,
            self._producers,
            self._epochs,
            state,
        )
        log.notes, log.losses = self._audit.notes, tuple(self._audit.losses)
        log.manifest = Manifest(self._folder, self._audit.listing)
        state.rolled |= Listing.of(segments, ()).segments != self._audit.listing.segments
        log.start_offset = max(log.start_offset, saved.start or 0)
        log.epochs.drop_before(log.start_offset)
        log.epochs.drop_from(log.end_offset)
        for segment in segments:
            segment.checks.epochs = log.epochs.entries
        log.high_watermark = min(max(saved.high_watermark or 0, log.start_offset), log.end_offset)
        if self._config.compact and saved.cleaner is not None and saved.cleaner <= log.end_offset:
            log.cleaner_offset = saved.cleaner
        return log

    def close_files(self) -> None:
        for segment in self.segments:
            segment.close()
