"""A partition's `manifest`: the segments that it is known to have, so that a start misses none.

It lists only what is synced, and a segment is withdrawn from it before being removed or rewritten.
So it may say too little, but whatever it lists and the folder lacks has been lost.
"""

from collections.abc import Iterable, Iterator, Sequence
from threading import Lock
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from protocol.records.batch import crc32c
from storage.fs.files import is_disk_full
from storage.fs.folder import File, Folder
from storage.log.checksummed import format_checksummed
from storage.log.epochs import EpochStart
from storage.segment.index import ABORT_ENTRY
from storage.segment.segment import AbortedTransaction, Segment

MANIFEST_FILE = "manifest"


class Listed(NamedTuple):
    """A segment. The active one may have grown since."""

    base_offset: int
    next_offset: int
    max_timestamp: int
    abort_count: int
    aborts_crc: int

    @classmethod
    def of(cls, segment: Segment) -> "Listed":
        aborts = segment.txn_index.count, segment.aborts_crc
        return cls(segment.base_offset, segment.next_offset, segment.max_timestamp, *aborts)

    def aborts_in(self, txn_index: bytes) -> list[AbortedTransaction] | None:
        """The listed aborts, from the content of the `.txnindex`. None if that is not as it was."""
        size = self.abort_count * ABORT_ENTRY.size
        listed = txn_index[:size]
        if len(listed) < size or crc32c(listed) != self.aborts_crc:
            return None
        return [AbortedTransaction(*entry[1:]) for entry in ABORT_ENTRY.iter_unpack(listed)]


class Listing(Struct, frozen=True):
    segments: tuple[Listed, ...] = ()  # those that are not empty
    epochs: tuple[EpochStart, ...] = ()
    end_offset: int = 0  # of the log, when this was written

    @classmethod
    def of(cls, segments: Sequence[Segment], epochs: tuple[EpochStart, ...]) -> "Listing":
        listed = tuple(Listed.of(segment) for segment in segments if segment.size)
        return cls(listed, epochs, segments[-1].next_offset) if listed else cls()

    def absent_from(self, present: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """The listed ranges of offsets that lie outside the `present` ones, which are in order."""
        ranges = iter(present)
        found = next(ranges, None)
        for first, end, *_ in self.segments:
            while first < end:
                while found and found[1] <= first:
                    found = next(ranges, None)
                if not found or first < found[0]:
                    yield first, min(found[0], end) if found else end
                first = found[1] if found else end


class Manifest:
    """Thread-safe. The methods block."""

    __slots__ = ("_folder", "_lock", "listing")

    def __init__(self, folder: Folder, listing: Listing) -> None:
        self.listing = listing
        self._folder = folder
        self._lock = Lock()

    def save(self, listing: Listing, segments: Sequence[Segment]) -> None:
        """`listing` was made of `segments`. What has become of them since then prevails."""
        with self._lock:
            stale = {each.base_offset for each in segments if each.checks.withdrawn}
            listed = [each for each in listing.segments if each.base_offset not in stale]
            listed += [each for each in self.listing.segments if each.base_offset in stale]
            self._write(replace(listing, segments=tuple(sorted(listed))))

    def add(self, segment: Segment) -> None:
        """For a segment that has taken the place of withdrawn ones."""
        with self._lock:
            others = (each for each in self.listing.segments if each[0] != segment.base_offset)
            listed = [*others, Listed.of(segment)] if segment.size else others
            self._write(replace(self.listing, segments=tuple(sorted(listed))))

    def withdraw(self, segments: Sequence[Segment], end_offset: int | None = None) -> None:
        """Durable when it returns, on a full disk too. `end_offset` is for a log that is cut."""
        if not segments:
            return
        with self._lock:
            for segment in segments:
                segment.checks.withdrawn = True
            first, last, old = segments[0].base_offset, segments[-1].base_offset, self.listing
            kept = tuple(each for each in old.segments if not first <= each.base_offset <= last)
            new = replace(old, segments=kept)
            if end_offset is not None:
                kept = tuple(each for each in kept if each.base_offset < first)
                new = Listing(kept, old.epochs, min(old.end_offset, end_offset))
            elif segments[-1].next_offset > old.end_offset:  # a full disk has left it behind
                new = Listing()
            try:
                self._write(new)
            except OSError as error:
                if not is_disk_full(error):
                    raise
                File(self._folder, MANIFEST_FILE).unlink()
                self.listing = Listing()
            if self.listing != old:
                self._folder.sync()

    def _write(self, listing: Listing) -> None:
        if listing != self.listing:
            self._folder.replace(MANIFEST_FILE, format_checksummed(listing))
            self.listing = listing
