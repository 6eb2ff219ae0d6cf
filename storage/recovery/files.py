"""The files that recovery finds in a partition's folder, once it has cleared up there."""

import os

from protocol.records.batch import INT64_MAX
from storage.fs.folder import DELETED, TEMPORARY, File, Folder
from storage.log.checkpoint_format import Offsets
from storage.log.notes import Finding
from storage.log.producers import Producers
from storage.log.snapshots import parse_snapshot
from storage.log.swap import recover_swaps
from storage.recovery.audit import Audit
from storage.segment.segment import (
    INDEX,
    LOG,
    REMOTE,
    SNAPSHOT,
    TIME_INDEX,
    TXN_INDEX,
    Segment,
    file_name,
    parse_file_name,
)


class LogFiles:
    def __init__(self, folder: Folder, names: list[str], saved: Offsets, audit: Audit) -> None:
        self._folder, self._saved, self._note = folder, saved, audit.note
        self.tiered: dict[int, Segment] = {}  # by base offset
        self.bases, self.snapshots = self._tidy(names)

    def _tidy(self, names: list[str]) -> tuple[list[int], list[int]]:
        """Clears up after interrupted jobs. Returns the offsets of segments and of snapshots."""
        folder = self._folder
        if any(name.endswith((".swap", ".cleaned")) for name in names):
            for base in recover_swaps(folder, names):
                self._note(Finding.FINISHED_SWAP, File(folder, file_name(base, LOG)))
            names = folder.names()
        parsed = {name: parts for name in names if (parts := parse_file_name(name))}
        parsed = {name: parts for name, parts in parsed.items() if parts[0] < INT64_MAX}
        bases = [offset for offset, suffix in parsed.values() if suffix == LOG]
        if remote := [offset for offset, suffix in parsed.values() if suffix == REMOTE]:
            bases = self._with_tiered(bases, remote)
        if not bases:
            ends = [offset for offset, suffix in parsed.values() if suffix == SNAPSHOT]
            bases = [max(self._saved.start or 0, self._saved.recovery_point or 0, *ends)]
            Segment(folder, bases[0]).create_files()
        known, snapshots = set(bases), []
        for name, (offset, suffix) in parsed.items():
            if suffix == SNAPSHOT and offset >= bases[0]:
                snapshots.append(offset)
            elif (
                name.endswith((DELETED, TEMPORARY, SNAPSHOT))
                or (suffix in (INDEX, TIME_INDEX, TXN_INDEX) and offset not in known)
                or (suffix in (INDEX, TIME_INDEX) and offset in self.tiered)
            ):
                File(folder, name).unlink()
        return bases, snapshots

    def _with_tiered(self, local: list[int], remote: list[int]) -> list[int]:
        from storage.remote.tiered import TieredSegment

        folder = self._folder
        # A `.log` wins. If it is empty, a new replica was interrupted in taking all of these over.
        if local[-1:] == remote[:1] and not os.path.getsize(Segment(folder, remote[0]).file.path):
            void = remote
        else:
            void = [base for base in remote if base in local]
        for base in reversed(void):
            File(folder, file_name(base, REMOTE)).unlink()
        self.tiered = {
            base: TieredSegment.load(folder, base) for base in remote if base not in void
        }
        bases = sorted([*local, *self.tiered])
        if last := self.tiered.get(bases[-1]):  # the active segment is gone
            Segment(folder, last.next_offset).create_files()
            bases.append(last.next_offset)
        return bases

    def newest_snapshot(self, limit: int) -> tuple[int, Producers]:
        for offset in [offset for offset in reversed(self.snapshots) if offset <= limit]:
            file = File(self._folder, file_name(offset, SNAPSHOT))
            if producers := parse_snapshot(self._folder.read(file.name) or b""):
                return offset, producers
            self._note(Finding.DROPPED_SNAPSHOT, file)
            self.snapshots.remove(offset)
            file.unlink()
        return self.bases[0], Producers()

    def drop_snapshots_after(self, offset: int) -> None:
        for snapshot in self.snapshots:
            if snapshot > offset:
                File(self._folder, file_name(snapshot, SNAPSHOT)).unlink()
        self._folder.sync()
