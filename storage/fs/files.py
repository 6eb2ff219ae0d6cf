"""Every change that storage makes on disk is one call to `Files`.

Tests subclass it to fail or crash at any step. Reads do not go through it.
"""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from storage.fs import platform
from storage.fs.write_checks import WriteChecks

if TYPE_CHECKING:
    import sqlite3

_FILLER_BYTES = 1 << 20

Bytes = memoryview | bytearray | bytes  # the commonest first, for `isinstance`


class OpenFile:
    """A descriptor that is closed when its last holder lets go."""

    __slots__ = ("checks", "fd", "synced_writes", "syncing", "writes")

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.writes = self.synced_writes = 0  # those without checks, and how many are synced
        self.syncing = Lock()
        self.checks: WriteChecks | None = None  # if it may be closed before a sync

    def __del__(self, close=os.close) -> None:  # type: ignore[no-untyped-def]
        close(self.fd)  # bound early, because module globals may be gone at interpreter exit

    def read(self, position: int, size: int) -> bytes:
        return os.pread(self.fd, size, position)

    def bring_into_cache(self, position: int, size: int) -> None:
        platform.bring_into_cache(self.fd, position, size)

    def size(self) -> int:
        return os.fstat(self.fd).st_size


class InMemory(OpenFile):
    """A part of a file that is not on the disk, and so has no descriptor."""

    __slots__ = ("_data", "_start")

    def __init__(self, data: bytes, start: int) -> None:
        self.fd, self._data, self._start = -1, data, start

    def __del__(self) -> None:  # type: ignore[override]
        pass

    def read(self, position: int, size: int) -> bytes:
        return self._data[position - self._start : position - self._start + size]


class FileRange(Struct, gc=False):
    """Whole batches in a segment file. It stays readable whatever becomes of the segment."""

    file: OpenFile
    position: int
    size: int
    first_offset: int  # nothing that was asked for lies before it
    next_offset: int  # where the next read should begin
    cold: bool = False  # its reader is replaying the log from the disk

    def __len__(self) -> int:
        return self.size

    @property
    def is_on_disk(self) -> bool:
        """Only then can it be sent from its file."""
        return self.file.fd >= 0

    def read(self) -> bytes:
        data = self.file.read(self.position, self.size)
        if len(data) < self.size:
            raise OSError(errno.EIO, f"the file ends before position {self.position + self.size}")
        return data


class Space(NamedTuple):
    """The size of a file system, and how much of it this user may still take."""

    total: int
    free: int


class Files:
    def open(self, path: str) -> OpenFile:
        return OpenFile(os.open(path, os.O_RDWR))

    def create(self, path: str) -> OpenFile:
        """Makes an empty file, or empties the one that is there."""
        return OpenFile(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o666))

    def write(self, file: OpenFile, data: Bytes | list[Bytes], position: int) -> None:
        """Writes everything or raises, possibly having written a part."""
        if isinstance(data, Bytes):
            whole, written = data, os.pwrite(file.fd, data, position)
        else:
            written = platform.write_pieces(file.fd, data, position)
            whole = b"" if written == sum(map(len, data)) else b"".join(data)
        while written < len(whole):
            written += os.pwrite(file.fd, memoryview(whole)[written:], position + written)
        if file.checks is None:
            file.writes += 1
        else:
            file.checks.note_write([data] if isinstance(data, Bytes) else data, position)

    def allocate(self, file: OpenFile, size: int) -> None:
        """Grows a file to `size` with bytes of no meaning that really take up the disk."""
        if not platform.allocate(file.fd, size):
            filler = os.urandom(_FILLER_BYTES)  # a file system that compresses stores no zeros
            for position in range(file.size(), size, len(filler)):
                self.write(file, filler[: size - position], position)

    def truncate(self, file: OpenFile, size: int) -> None:
        if file.checks:
            file.checks.note_cut(size)
        os.ftruncate(file.fd, size)

    def set_modified(self, file: OpenFile, time_ms: int) -> None:
        os.utime(file.fd, ns=(time_ms * 1_000_000,) * 2)

    def sync(self, file: OpenFile) -> None:
        platform.sync_data(file.fd)

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)

    def unlink(self, path: str) -> None:
        os.unlink(path)

    def make_directory(self, path: str) -> None:
        os.mkdir(path)

    def remove_directory(self, path: str) -> None:
        os.rmdir(path)

    def open_directory(self, path: str) -> OpenFile:
        return OpenFile(os.open(path, os.O_RDONLY | os.O_DIRECTORY))

    def sync_directory(self, directory: OpenFile) -> None:
        platform.sync_directory(directory.fd)

    def space(self, path: str) -> Space:
        total, _, free = shutil.disk_usage(path)
        return Space(total, free if total else sys.maxsize)  # some FUSE mounts report only zeros

    def open_database(self, path: str) -> "sqlite3.Connection":
        """SQLite makes its own writes and syncs, which a test follows from here."""
        import sqlite3

        database = sqlite3.connect(path)
        database.executescript("PRAGMA fullfsync = ON; PRAGMA synchronous = FULL")
        return database


class UnsyncedFiles(Files):
    """For throwaway data: it survives a crash of the process, but not one of the machine."""

    def sync(self, file: OpenFile) -> None:
        pass

    def sync_directory(self, directory: OpenFile) -> None:
        pass

    def open_database(self, path: str) -> "sqlite3.Connection":
        database = super().open_database(path)
        database.execute("PRAGMA synchronous = OFF")
        return database


def ignores_case(file: Path) -> bool:
    """Whether a file that exists is also found in the other case, as on macOS by default."""
    return os.path.exists(file.with_name(file.name.swapcase()))


def refuse_other_case(path: str) -> None:
    """Raises if the file system takes `path` for a name that differs from it only by case."""
    parent, name = os.path.split(path)
    if os.path.exists(path) and name not in os.listdir(parent):
        message = "this file system ignores case, and another topic's name differs only by case"
        raise FileExistsError(errno.EEXIST, message, path)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def unless_disk_full() -> Iterator[None]:
    """Gives up on a block that the log can do without, if there is no room for it."""
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise
