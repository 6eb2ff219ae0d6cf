"""An index file: fixed-size entries in rising order, appended through a small buffer."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from struct import Struct

from storage.fs.folder import File

OFFSET_ENTRY = Struct(">ii")  # a batch's last offset less the base, and its position
TIME_ENTRY = Struct(">qi")  # largest timestamp so far, and its batch's last offset less the base
ABORT_ENTRY = Struct(">hqqqq")  # version 0, then the fields of an AbortedTransaction

Entry = tuple[int, ...]

_PAGE_ENTRIES = 512


class Index:
    """Trusts nothing that it reads: what is missing reads as zeros, and callers check entries."""

    __slots__ = ("count", "file", "layout", "pending")

    def __init__(self, file: File, layout: Struct) -> None:
        self.file = file
        self.layout = layout
        self.count = 0
        self.pending = bytearray()  # the last entries, not yet in the file

    @property
    def size(self) -> int:
        return self.count * self.layout.size

    def append(self, *fields: int) -> None:
        self.pending += self.layout.pack(*fields)
        self.count += 1

    def entry(self, slot: int) -> Entry:
        return self.layout.unpack(self._read(slot, slot + 1))

    def entries(self, first_slot: int = 0) -> Iterator[Entry]:
        for slot in range(first_slot, self.count, _PAGE_ENTRIES):
            page = self._read(slot, min(slot + _PAGE_ENTRIES, self.count))
            yield from self.layout.iter_unpack(page)

    def count_up_to(self, field: int, value: int) -> int:
        """How many entries have `field` at or below `value`."""
        low, high = 0, self.count
        while high - low > _PAGE_ENTRIES:
            middle = (low + high) // 2
            if self.entry(middle)[field] <= value:
                low = middle + 1
            else:
                high = middle
        page, unpack, width = self._read(low, high), self.layout.unpack_from, self.layout.size
        starts = range(0, len(page), width)
        return low + bisect_right(starts, value, key=lambda start: unpack(page, start)[field])

    def _read(self, first_slot: int, end_slot: int) -> bytes:
        start, end = first_slot * self.layout.size, end_slot * self.layout.size
        written = self.size - len(self.pending)
        stored = b""
        if (wanted := min(end, written) - start) > 0:
            with suppress(FileNotFoundError):
                stored = self.file.open().read(start, wanted)
            stored = stored.ljust(wanted, b"\0")
        return stored + self.pending[max(start - written, 0) : max(end - written, 0)]

    def is_whole(self) -> bool:
        """Whether the file is still there, and as long as it was."""
        written = self.size - len(self.pending)
        try:
            return not written or self.file.open().size() >= written
        except FileNotFoundError:
            return False

    def snapshot(self) -> "Index":
        """A copy that another thread can read while this one grows."""
        frozen = copy.copy(self)
        frozen.pending = self.pending.copy()
        return frozen

    def write_out(self) -> None:
        """If this fails, the entries stay in the buffer and lookups still see them."""
        if self.pending:
            try:
                handle = self.file.open()
            except FileNotFoundError:
                self.file.create()
                handle = self.file.open()
            self.file.folder.files.write(handle, self.pending, self.size - len(self.pending))
            self.pending = bytearray()

    def take_entries(self, other: "Index") -> None:
        """Replaces all entries with those in another index's buffer."""
        with suppress(FileNotFoundError):
            self.file.truncate(0)
        self.count, self.pending = other.count, other.pending

    def load(self) -> bool:
        """Counts the file's entries. False if it is missing or ends in part of one."""
        try:
            size = self.file.open().size()
        except FileNotFoundError:
            return False
        self.count, fragment = divmod(size, self.layout.size)
        if self.count and not any(self.entry(self.count - 1)):  # Kafka pads a live index
            slots = range(self.count)
            self.keep(bisect_left(slots, True, key=lambda slot: not any(self.entry(slot))))
        return not fragment

    def keep(self, count: int) -> None:
        """Cuts a freshly loaded index down to its first `count` entries."""
        if count < self.count:
            self.file.truncate(count * self.layout.size)
            self.count = count
