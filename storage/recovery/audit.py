"""Compares what recovery finds with what the log is known to have had, and records what is lost."""

from collections.abc import Sequence

from protocol.records.batch import INT64_MAX
from storage.fs.folder import File, Folder
from storage.log.checkpoint_format import Offsets
from storage.log.checksummed import parse_checksummed
from storage.log.losses import LOSSES_FILE, Loss, parse_losses, save_losses
from storage.log.manifest import MANIFEST_FILE, Listed, Listing
from storage.log.notes import Finding, Note
from storage.recovery.transactions import Evidence
from storage.segment.segment import (
    LOG,
    MAX_RELATIVE_OFFSET,
    TXN_INDEX,
    AbortedTransaction,
    Segment,
    file_name,
)


class Audit:
    """Lasts through all the passes of one log's recovery."""

    def __init__(self, folder: Folder, names: Sequence[str], saved: Offsets) -> None:
        self.notes: list[Note] = []
        self.listing = Listing()
        self.losses = list(parse_losses(folder.read(LOSSES_FILE) if LOSSES_FILE in names else None))
        self.aborts: list[AbortedTransaction] = []  # those that the manifest vouches for
        self.wrong_aborts: list[Listed] = []  # segments whose `.txnindex` it contradicts
        # The newest snapshot's offset and open transactions, from before any was dropped.
        self.snapshot: tuple[int, dict[int, int]] | None = None
        # Likewise the open transactions of the snapshots that lie right after a loss.
        self.open_at: dict[int, dict[int, int]] = {}
        self._folder, self._start = folder, saved.start or 0
        self._inherited = set(self.losses)
        if MANIFEST_FILE in names:
            self._read_manifest()
        self.listed = {each.base_offset: each for each in self.listing.segments}
        self.durable = max(saved.durable, self.listing.end_offset)

    def _read_manifest(self) -> None:
        try:
            self.listing = parse_checksummed(self._folder.read(MANIFEST_FILE) or b"", Listing)
        except ValueError:
            self.note(Finding.REBUILT_INDEX, file := File(self._folder, MANIFEST_FILE))
            file.unlink()
        for listed in self.listing.segments:
            if listed.abort_count:
                content = self._folder.read(file_name(listed.base_offset, TXN_INDEX))
                if (aborts := listed.aborts_in(content or b"")) is None:
                    self.wrong_aborts.append(listed)
                self.aborts += aborts or ()

    def note(self, finding: Finding, file: File, offset: int | None = None) -> None:
        if (note := Note(finding, file.path, offset=offset)) not in self.notes:
            self.notes.append(note)

    def lose(self, first: int, end: int, cause: str) -> bool:
        """Records, durably, what of a range was synced and is not deleted. True if that is news."""
        first, end = max(first, self._start), min(end, self.durable)
        for known in self.losses:
            if known.first_offset <= first < known.end_offset:
                first = known.end_offset
            if known.first_offset < end <= known.end_offset:
                end = known.first_offset
        if first < end:
            self.losses.append(Loss(first, end, cause))
            self.losses.sort(key=lambda loss: loss.first_offset)
            save_losses(self._folder, self.losses)
        return first < end

    def look_for_gaps(self, segments: Sequence[Segment]) -> None:
        """Compaction leaves gaps too, but only among the segments that have been listed."""
        ranges = [(each.base_offset, each.next_offset) for each in segments]
        gaps = list(self.listing.absent_from(ranges))
        for (_, first), (end, _) in zip(ranges, [*ranges[1:], (INT64_MAX, 0)], strict=True):
            # A follower rolls at a gap of its leader's that no segment could span.
            is_unlisted = 0 < self.listing.end_offset < end < first + MAX_RELATIVE_OFFSET // 2
            if end == INT64_MAX:
                gaps.append((first, end))
            elif is_unlisted:
                gaps.append((max(first, self.listing.end_offset), end))
        for first, end in gaps:
            if first < min(end, self.durable):
                bases = (*self.listed, *(base for base, _ in ranges))
                base = max((each for each in bases if each <= first), default=first)
                file = File(self._folder, file_name(base, LOG))
                problem = "ends early" if file.exists() else "is gone"
                if self.lose(first, end, f"{file.name} {problem}"):
                    self.note(Finding.MISSING_OFFSETS, file, first)

    def evidence(self, loss: Loss) -> Evidence:
        offset, still_open = self.snapshot or (0, {})
        is_listed = (
            loss not in self._inherited  # from an interrupted start, which may have rebuilt them
            and loss.end_offset <= offset == self.listing.end_offset
            and any(first <= loss.first_offset < end for first, end, *_ in self.listing.segments)
        )
        known_from = max((each.next_offset for each in self.wrong_aborts), default=0)
        later = (each.first_offset for each in self.losses if each.first_offset > loss.first_offset)
        still_open = self.open_at.get(
            loss.end_offset, still_open if offset >= loss.end_offset else {}
        )
        return Evidence(
            self.aborts,
            known_from if is_listed else INT64_MAX,
            still_open,
            min(later, default=INT64_MAX),
        )

    def amend(self, old: Loss, new: Loss) -> None:
        self.losses[self.losses.index(old)] = new
        save_losses(self._folder, self.losses)
