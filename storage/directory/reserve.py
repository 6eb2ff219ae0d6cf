"""The file that keeps some of a data directory's disk for when it is full."""

import os
from contextlib import suppress

from storage.fs.files import Files

RESERVE_FILE = ".reserve"
MAX_RESERVE_BYTES = 8 << 20


class Reserve:
    """It is a file, so that nobody else can take its space either. Only its size matters."""

    def __init__(self, directory: str, files: Files) -> None:
        self._directory = directory
        self._path = f"{directory}/{RESERVE_FILE}"
        self._files = files

    def full_size(self) -> int:
        return min(MAX_RESERVE_BYTES, self._files.space(self._directory).total // 8)

    def size(self) -> int:
        with suppress(OSError):
            return os.path.getsize(self._path)
        return 0

    def fill(self) -> None:
        files = self._files
        file = files.open(self._path) if self.size() else files.create(self._path)
        files.allocate(file, self.full_size())

    def release(self) -> None:
        """Only half of what is left, because whoever filled the disk may take that room as well."""
        with suppress(OSError):
            file = self._files.open(self._path)
            self._files.truncate(file, file.size() // 2)
