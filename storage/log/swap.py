"""Replacing a group of closed segments with one, so that a crash leaves the old or the new.

    thread  new = Replacement(log, group); new.append(chunk)...; new.stage()
    loop    new.install()
    thread  removal = new.settle()          or, if `install` refused, new.discard()

The new files are written as `*.cleaned`, synced, and renamed to `*.swap`. From the moment when
no `*.cleaned` is left, recovery finishes the swap instead of undoing it.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from protocol.records.kernel import outline_batches
from storage.fs.files import Bytes, unless_disk_full
from storage.fs.folder import File, Folder, Removal
from storage.log.log import Log
from storage.segment.seek import slot_of
from storage.segment.segment import (
    LOG,
    SNAPSHOT,
    AbortedTransaction,
    DamagedSegment,
    Segment,
    parse_file_name,
)

CLEANED = ".cleaned"
SWAP = ".swap"


class Replacement:
    def __init__(self, log: Log, group: Sequence[Segment]) -> None:
        """`group` is consecutive closed segments, or their snapshots. Call on a thread."""
        self._log = log
        self._group = group
        self.replaced_bytes = sum(each.size for each in group if not each.is_tiered)
        self._index_interval = log.config.index_interval_bytes
        self.segment = Segment(log.folder, group[0].base_offset, CLEANED)
        self.segment.txn_index.file.unlink()  # a failed attempt may have left one
        self.segment.txn_index.file = File(log.folder, self.segment.txn_index.file.name)
        self.segment.create_files()

    def append(self, batches: Bytes) -> None:
        """Adds any number of whole batches with one write."""
        segment, interval, buffer_full = self.segment, self._index_interval, False
        outline = outline_batches(batches, segment.size - segment.indexed_position, interval)
        segment.write(batches)
        for last_offset, max_timestamp, size in outline:
            buffer_full |= segment.track(last_offset, max_timestamp, size, interval)
        if buffer_full:
            segment.write_indexes()

    def stage(self, aborts: Iterable[AbortedTransaction] = ()) -> None:
        """Makes the new segment durable under its `*.swap` names. `aborts` are in marker order."""
        segment, folder = self.segment, self._log.folder
        for abort in aborts:
            segment.add_aborted(abort)
        segment.index_max_timestamp()
        segment.write_indexes()
        folder.files.set_modified(segment.file.open(), self._group[-1].file.modified_ms())
        files = segment.files()
        for file in files:
            file.sync()
        self._log.manifest.withdraw(self._group)
        for file in files:
            file.rename(file.name.removesuffix(CLEANED) + SWAP)
        folder.sync()

    def install(self) -> bool:
        """On the loop; touches no file. False if the group is no longer part of the log."""
        segments = self._log.segments
        first = slot_of(segments, self.segment.base_offset)
        end = first + len(self._group)
        present = [segment.file for segment in segments[first : min(end, len(segments) - 1)]]
        if self._log.deleted or present != [segment.file for segment in self._group]:
            return False
        segments[first:end] = [self.segment]
        return True

    def settle(self) -> Removal:
        """Gives the files their final names. Nothing else may change the closed segments until
        this returns, and if it raises, the log must be opened afresh."""
        old_files = []
        for old in self._group:
            old_files += self._log.retire(old, keep_snapshot=old is self._group[0])
        for file in self.segment.files():
            file.rename(file.name.removesuffix(SWAP))
        self._log.folder.sync()
        with unless_disk_full():  # the next full flush makes up for it
            self._log.manifest.add(self.segment)
        self._group = ()  # leaves the old files to the removal, whose thread then frees them
        return Removal(old_files, self._log.config.file_delete_delay_ms)

    def discard(self) -> None:
        """Abandons a replacement that was not installed, however far it got."""
        files = self.segment.files()
        if files and files[0].name.endswith(SWAP):
            # A `*.cleaned` file voids the swap, so one must be the last to go.
            files[0].rename(files[0].name.removesuffix(SWAP) + CLEANED)
        for file in reversed(files):
            file.unlink()
        if self._group and self._group[0].checks.withdrawn:
            self._log.folder.sync()
            for old in self._group:  # so the next full flush lists them again
                old.checks.withdrawn = False


def recover_swaps(folder: Folder, names: list[str]) -> list[int]:
    """Finishes or undoes what a crash interrupted. Returns the bases of the finished swaps."""
    parsed = {name: parts for name in names if (parts := parse_file_name(name))}
    cleaned = [name for name in parsed if name.endswith(CLEANED)]
    void_from = min((parsed[name][0] for name in cleaned), default=None)
    swaps = [name for name in parsed if name.endswith(SWAP)]
    void = [name for name in swaps if void_from is not None and parsed[name][0] >= void_from]
    for name in void + cleaned:
        File(folder, name).unlink()
    # The `.log` goes first: while it is a `*.swap`, its namesakes are taken to be old files.
    swaps = sorted(set(swaps) - set(void), key=lambda name: (parsed[name][1] != LOG + SWAP, name))
    finished = [parsed[name][0] for name in swaps if parsed[name][1] == LOG + SWAP]
    for base_offset in finished:
        _remove_replaced(Segment(folder, base_offset, SWAP), parsed)
    for name in swaps:
        File(folder, name).rename(name.removesuffix(SWAP))
    return finished


def _remove_replaced(new: Segment, parsed: dict[str, tuple[int, str]]) -> None:
    end_offset = new.base_offset + 1
    with suppress(DamagedSegment):  # recovery then quarantines the rest, and what overlaps it
        for _, header in new.headers(0, new.file.open().size()):
            end_offset = max(end_offset, header.next_offset)
    new.file.close()
    for name, (offset, suffix) in parsed.items():
        kept_snapshot = (offset, suffix) == (new.base_offset, SNAPSHOT)
        if new.base_offset <= offset < end_offset and not (name.endswith(SWAP) or kept_snapshot):
            File(new.file.folder, name).unlink()
