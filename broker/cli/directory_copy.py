"""Writes a new data directory, from a tar stream or another directory: whole, or not at all."""

import os
import re
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import IO

from broker.cli.output import Exit, Failure
from broker.metadata.sqlite import FILE_NAME
from storage.directory.directory import LOCK_FILE
from storage.directory.reserve import RESERVE_FILE
from storage.fs.files import Files, OpenFile, refuse_other_case

CHUNK_BYTES = 1 << 20
# A file system commits syncs that overlap together, and a partition has many small files.
SYNCS_AT_ONCE = 32

# A file, perhaps in a partition's folder. No name that the other side sends can lead elsewhere.
_NAME = re.compile(r"(?:[A-Za-z0-9._-]+-[0-9]+/)?[a-z0-9][a-z0-9.-]*")
_LOST_AND_FOUND = "lost+found"  # all that a new file system holds
_UNFINISHED = "unfinished-"


class DirectoryCopy:
    """The metadata takes its name last, because no broker starts from partitions without it."""

    def __init__(self, path: Path, threads: ThreadPoolExecutor) -> None:
        self.path = path
        self.size = 0
        self.metadata_name = FILE_NAME
        self._files, self._threads = Files(), threads
        self._folders = {path}
        self._unsynced: list[OpenFile] = []

    @property
    def metadata_path(self) -> Path:
        """Until `finish`."""
        return self.path / (_UNFINISHED + self.metadata_name)

    def add_archive(self, stream: IO[bytes]) -> bool:
        """Takes the tar stream of a backup. False if it ends before the metadata, its last file."""
        last = None
        with (
            suppress(tarfile.TarError, HTTPException, OSError),
            tarfile.open(fileobj=stream, mode="r|*", bufsize=tarfile.RECORDSIZE * 8) as archive,
        ):
            for member in archive:
                valid = member.isfile() and _NAME.fullmatch(member.name)
                if not (valid and (source := archive.extractfile(member))):
                    raise Failure(f"The backup names {member.name[:300]!r}, which is no data file.")
                self.add(member.name, _chunks(source), int(member.mtime) * 1000)
                last = member.name
        return last == FILE_NAME

    def add_directory(self, source: Path, within: str = "") -> None:
        """Raises OSError if the source cannot be read."""
        for entry in sorted(source.iterdir()):
            if entry.name in (LOCK_FILE, RESERVE_FILE, _LOST_AND_FOUND):
                continue
            if entry.is_dir():
                self.add_directory(entry, f"{within}{entry.name}/")
            elif entry.is_file():
                with entry.open("rb") as file:
                    modified_ms = entry.stat().st_mtime_ns // 1_000_000
                    self.add(within + entry.name, _chunks(file), modified_ms)

    def finish(self) -> None:
        with _writing(self.path):
            self._sync_files()
            list(self._threads.map(self._sync_folder, self._folders))
            for file in self.path.glob(f"{self.metadata_path.name}?*"):  # SQLite's empty journal
                self._files.unlink(str(file))
            self._files.rename(str(self.metadata_path), str(self.path / self.metadata_name))
            self._sync_folder(self.path)
            with suppress(PermissionError):
                self._sync_folder(self.path.resolve().parent)

    def add(self, name: str, chunks: Iterable[bytes], modified_ms: int | None = None) -> None:
        path = self.path / (_UNFINISHED + name if name.startswith(self.metadata_name) else name)
        with _writing(path):
            if path.parent not in self._folders:
                refuse_other_case(str(path.parent))
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._folders.add(path.parent)
            file = OpenFile(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        position = 0
        for chunk in chunks:
            with _writing(path):
                self._files.write(file, chunk, position)
            position += len(chunk)
        self.size += position
        with _writing(path):
            if modified_ms is not None:
                self._files.set_modified(file, modified_ms)  # retention may go by it
            self._unsynced.append(file)
            if len(self._unsynced) == SYNCS_AT_ONCE:
                self._sync_files()

    def _sync_files(self) -> None:
        list(self._threads.map(self._files.sync, self._unsynced))
        self._unsynced.clear()

    def _sync_folder(self, folder: Path) -> None:
        self._files.sync_directory(self._files.open_directory(str(folder)))


@contextmanager
def copying_to(path: Path) -> Iterator[DirectoryCopy]:
    """If the block raises, all that it wrote is removed."""
    with _writing(path):
        is_new = not path.exists()
        path.mkdir(0o700, parents=True, exist_ok=True)
        if _entries(path):
            raise Failure(f"{path} is not empty, and was left as it is.", Exit.USAGE)
    try:
        with ThreadPoolExecutor(SYNCS_AT_ONCE) as threads:
            yield DirectoryCopy(path, threads)
    except BaseException:
        with suppress(OSError):
            (path / FILE_NAME).unlink(missing_ok=True)
            for entry in _entries(path):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            if is_new:
                path.rmdir()
        raise


def _entries(path: Path) -> list[Path]:
    return [entry for entry in path.iterdir() if entry.name != _LOST_AND_FOUND]


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(f"Cannot write to {path}: {error.strerror}.") from None
