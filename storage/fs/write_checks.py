"""Checksums of a file's unsynced writes, for a file whose descriptor may close before its sync.

The system may then forget that a write failed, but only together with the cached bytes. So after
the sync, reading them back shows the failure.
"""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from protocol.records.batch import crc32c

_READ_BYTES = 1 << 20


class Written(NamedTuple):
    start: int
    end: int
    crc: int


class WriteChecks:
    __slots__ = ("_cuts", "_ranges")

    def __init__(self) -> None:
        self._ranges: list[Written] = []  # in rising order
        self._cuts = 0

    def note_write(self, pieces: Iterable[bytes | bytearray | memoryview], position: int) -> None:
        ranges, start, crc = self._ranges, position, crc32c(b"")
        if ranges and ranges[-1].end == position:
            start, _, crc = ranges.pop()
        elif ranges and ranges[-1].end > position:
            self.note_cut(position)
        for piece in pieces:
            position, crc = position + len(piece), crc32c(piece, crc)
        self._ranges.append(Written(start, position, crc))

    def note_cut(self, size: int) -> None:
        self._cuts += 1
        self._ranges = [each for each in self._ranges if each.end <= size]

    @contextmanager
    def checking(self, fd: int) -> Iterator[None]:
        """Wraps a sync. Raises OSError if what was written before it is not in the file."""
        cuts, ranges, self._ranges = self._cuts, self._ranges, []
        yield
        for start, end, expected in ranges:
            crc = crc32c(b"")
            for position in range(start, end, _READ_BYTES):
                crc = crc32c(os.pread(fd, min(_READ_BYTES, end - position), position), crc)
            if crc != expected and cuts == self._cuts:
                raise OSError(errno.EIO, f"a write at byte {start} did not reach the disk")
