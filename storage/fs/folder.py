"""Files by identity rather than by path, and the bounded cache of their descriptors.

A `File` stays the same file when it or its folder is renamed, and stays readable after it is
unlinked. So a thread can hold thousands of them, open each only when it gets there, and never
meet another file that has taken the name. Everything here is thread-safe.
"""

import errno
import os
from collections import OrderedDict
from contextlib import nullcontext, suppress
from threading import Lock

from storage.fs.files import Bytes, Files, OpenFile
from storage.fs.write_checks import WriteChecks

DELETED = ".deleted"
TEMPORARY = ".tmp"


class OpenFiles:
    """Keeps at most `limit` descriptors open for all logs, dropping the least recently used.

    A dropped descriptor lives on while a reply or a thread holds it.

    Closing a descriptor with unsynced writes can hide their failure: NFS tells it to `close` alone,
    and Linux forgets it once the file leaves its inode cache. So such a descriptor is kept, unless
    its writes have checks. Those that are opened when the cache is three quarters full have them,
    so that one can always go.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._files: OrderedDict[File, None] = OrderedDict()
        self._lock = Lock()

    def __len__(self) -> int:
        return len(self._files)

    def keep(self, file: "File", handle: OpenFile) -> None:
        with self._lock:
            while self._files and len(self._files) >= self.limit:
                self._drop_oldest()
            if file.checks is None and len(self._files) >= self.limit * 3 // 4:
                file.checks = WriteChecks()
            file.handle, handle.checks = handle, file.checks
            self._files[file] = None

    def drop(self, file: "File") -> None:
        with self._lock:
            self._drop(file)

    def close_idle(self) -> list["File"]:
        """Closes the files that were not used since the previous call.

        Returns those of them that have to wait for `sync_before_close` and the next call.
        """
        with self._lock:
            idle = [file for file in self._files if not file.used]
            for file in self._files:
                file.used = False
            return self._drop_synced(idle)

    def make_room(self) -> None:
        """For when the process has run out of descriptors. Waits for a sync if it must."""
        with self._lock:
            files = list(self._files)
            if files and self._drop_synced(files) == files:
                files[0].sync_before_close()
                self._drop(files[0])

    def close_all(self, within: "Folder") -> None:
        """For a folder that is being removed."""
        with self._lock:
            for file in [file for file in self._files if file.folder is within]:
                self._drop(file)

    def _drop_oldest(self) -> None:
        while True:
            oldest = next(iter(self._files))
            # Use only sets a flag, which is cheaper than reordering. It buys one more turn here.
            if not (oldest.used or oldest.is_unsynced):
                return self._drop(oldest)
            oldest.used = False
            self._files.move_to_end(oldest)

    def _drop_synced(self, files: list["File"]) -> list["File"]:
        """Returns the others."""
        for file in files:
            if not file.is_unsynced:
                self._drop(file)
        return [file for file in files if file.handle]

    def _drop(self, file: "File") -> None:
        self._files.pop(file, None)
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
    __slots__ = (
        "__weakref__",
        "_sync_failure",
        "_unlinked",
        "checks",
        "folder",
        "handle",
        "name",
        "used",
    )

    def __init__(self, folder: Folder, name: str) -> None:
        self.folder = folder
        self.name = name
        self.handle: OpenFile | None = None  # set and cleared by OpenFiles
        self.checks: WriteChecks | None = None  # set by OpenFiles
        self.used = False
        self._unlinked = False
        self._sync_failure: OSError | None = None  # which no caller of `sync` has been told

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self.name}"

    @property
    def is_unsynced(self) -> bool:
        """Whether it has writes whose failure only its present descriptor is sure to report."""
        return (handle := self.handle) is not None and handle.synced_writes < handle.writes

    def exists(self) -> bool:
        with self.folder.lock:
            return not self._unlinked and os.path.exists(self.path)

    def create(self) -> OpenFile:
        with self.folder.lock:
            if self.checks:
                self.checks.note_cut(0)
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
                folder.open_files.make_room()
                handle = folder.files.open(self.path)
            folder.open_files.keep(self, handle)
            return handle

    def close(self) -> None:
        """Gives back the descriptor, unless it has unsynced writes."""
        if not (self._unlinked or self.is_unsynced):
            self.folder.open_files.drop(self)

    def modified_ms(self) -> int:
        return os.fstat(self.open().fd).st_mtime_ns // 1_000_000

    def truncate(self, size: int) -> None:
        self.folder.files.truncate(self.open(), size)

    def sync(self) -> None:
        handle = self.open()
        with handle.syncing:
            if failure := self._sync_failure:
                self._sync_failure = None
                raise failure
            self._sync(handle)

    def sync_before_close(self) -> None:
        """The system reports a failure only once, so it is kept for the next `sync` to raise."""
        if self.is_unsynced and (handle := self.handle):
            with handle.syncing:
                try:
                    self._sync(handle)
                except OSError as error:
                    self._sync_failure = error.with_traceback(None)  # which holds the descriptor

    def _sync(self, handle: OpenFile) -> None:
        writes = handle.writes
        try:
            with handle.checks.checking(handle.fd) if handle.checks else nullcontext():
                self.folder.files.sync(handle)
        finally:
            handle.synced_writes = writes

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
