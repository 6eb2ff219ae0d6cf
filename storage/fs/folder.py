"""Files by identity rather than by path, and the bounded cache of their descriptors.

A `File` stays the same file when it or its folder is renamed, and stays readable after it is
unlinked. So a thread can hold thousands of them, open each only when it gets there, and never
meet another file that has taken the name. Everything here is thread-safe.
"""

import errno
import os
from collections import OrderedDict
from contextlib import suppress
from threading import Lock

from storage.fs.files import Bytes, Files, OpenFile

DELETED = ".deleted"
TEMPORARY = ".tmp"


class OpenFiles:
    """Keeps at most `limit` descriptors open for all logs, dropping the least recently used.

    A dropped descriptor lives on while a reply or a thread holds it.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._files: OrderedDict[File, None] = OrderedDict()
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._files)

    def keep(self, file: "File", handle: OpenFile) -> None:
        with self._lock:
            # Use only sets a flag, which is cheaper than reordering. It buys one more turn here.
            while self._files and len(self._files) >= self.limit:
                oldest, _ = self._files.popitem(last=False)
                if oldest.used:
                    oldest.used = False
                    self._files[oldest] = None
                else:
                    oldest.handle = None
            file.handle = handle
            self._files[file] = None

    def drop(self, file: "File") -> None:
        with self._lock:
            self._files.pop(file, None)
            file.handle = None

    def close_idle(self) -> None:
        """Closes the files that were not used since the previous call."""
        with self._lock:
            for file in list(self._files):
                if not file.used:
                    del self._files[file]
                    file.handle = None
                file.used = False

    def close_all(self, within: "Folder | None" = None) -> None:
        with self._lock:
            for file in [file for file in self._files if within in (None, file.folder)]:
                del self._files[file]
                file.handle = None


class Folder:
    """A directory. Its lock covers the moment between forming a path and using it."""

    __slots__ = ("files", "lock", "open_files", "path")

    def __init__(self, path: str, files: Files, open_files: OpenFiles) -> None:
        self.path = path
        self.files = files
        self.open_files = open_files
        self.lock = Lock()

    def child(self, name: str) -> "Folder":
        return Folder(f"{self.path}/{name}", self.files, self.open_files)

    def parent(self) -> "Folder":
        return Folder(os.path.dirname(self.path), self.files, self.open_files)

    def names(self) -> list[str]:
        with self.lock:
            return sorted(os.listdir(self.path))

    def make(self) -> None:
        self.files.make_directory(self.path)

    def rename(self, name: str) -> None:
        with self.lock:
            target = f"{os.path.dirname(self.path)}/{name}"
            self.files.rename(self.path, target)
            self.path = target

    def sync(self) -> None:
        with self.lock:
            directory = self.files.open_directory(self.path)
        self.files.sync_directory(directory)

    def erase(self) -> None:
        """Removes the folder and all that is in it. Blocks."""
        self.open_files.close_all(within=self)
        for entry in list(os.scandir(self.path)):
            if entry.is_dir(follow_symlinks=False):
                self.child(entry.name).erase()
            else:
                with suppress(FileNotFoundError):
                    self.files.unlink(entry.path)
        self.files.remove_directory(self.path)

    def read(self, name: str) -> bytes | None:
        """The whole of a small file, or None if there is none."""
        try:
            with self.lock, open(f"{self.path}/{name}", "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def write(self, name: str, content: Bytes, *, sync: bool) -> None:
        """Writes a whole file. If that fails, none is left."""
        file = File(self, name)
        handle = file.create()
        try:
            self.files.write(handle, content, 0)
            if sync:
                self.files.sync(handle)
        except OSError:
            with suppress(OSError):
                file.unlink()
            raise

    def replace(self, name: str, content: Bytes) -> None:
        """Changes a file atomically. The change is durable after the next `sync`. Blocks."""
        self.write(name + TEMPORARY, content, sync=True)
        File(self, name + TEMPORARY).rename(name)


class File:
    __slots__ = ("__weakref__", "_unlinked", "folder", "handle", "name", "used")

    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder
        self.name = name
        self.handle: OpenFile | None = None  # set and cleared by OpenFiles
        self.used = False
        self._unlinked = False

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self.name}"

    def exists(self) -> bool:
        with self.folder.lock:
            return not self._unlinked and os.path.exists(self.path)

    def create(self) -> OpenFile:
        with self.folder.lock:
            return self.folder.files.create(self.path)

    def open(self) -> OpenFile:
        self.used = True
        return self.handle or self._reopen()

    def _reopen(self) -> OpenFile:
        folder = self.folder
        with folder.lock:
            if handle := self.handle:
                return handle
            if self._unlinked:
                raise FileNotFoundError(errno.ENOENT, "the file was deleted", self.path)
            try:
                handle = folder.files.open(self.path)
            except OSError as error:
                if error.errno not in (errno.EMFILE, errno.ENFILE):
                    raise
                folder.open_files.close_all()
                handle = folder.files.open(self.path)
            folder.open_files.keep(self, handle)
            return handle

    def close(self) -> None:
        if not self._unlinked:
            self.folder.open_files.drop(self)

    def modified_ms(self) -> int:
        return os.fstat(self.open().fd).st_mtime_ns // 1_000_000

    def truncate(self, size: int) -> None:
        self.folder.files.truncate(self.open(), size)

    def sync(self) -> None:
        self.folder.files.sync(self.open())

    def rename(self, name: str) -> None:
        with self.folder.lock:
            self.folder.files.rename(self.path, f"{self.folder.path}/{name}")
            self.name = name

    def mark_deleted(self) -> None:
        """Renames to `*.deleted`, sparing an earlier file of this name that is still waiting."""
        name, attempt = self.name + DELETED, 0
        while File(self.folder, name).exists():
            attempt += 1
            name = f"{self.name}.{attempt}{DELETED}"
        self.rename(name)

    def unlink(self) -> None:
        """Removes the name, if it is there. The bytes go with the last holder of this object."""
        folder = self.folder
        with folder.lock:
            if self._unlinked:
                return
            handle = self.handle
            if handle is None:
                with suppress(OSError):
                    handle = folder.files.open(self.path)
            with suppress(FileNotFoundError):
                folder.files.unlink(self.path)
            folder.open_files.drop(self)
            self.handle = handle
            self._unlinked = True


class Removal:
    """A job: unlinks `*.deleted` files. Run it on a thread after `delay_ms`, or sooner."""

    def __init__(self, files: list[File], delay_ms: int) -> None:
        self.files = files
        self.delay_ms = delay_ms

    def run(self) -> None:
        if self.files:
            # Whatever takes the place of these files must be durable before they are gone.
            with suppress(FileNotFoundError):
                self.files[0].folder.sync()
        while self.files:
            self.files[-1].unlink()
            self.files.pop()
