"""A data directory's free space, and the reserve that outlasts a full disk."""

import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import structlog

from storage.directory.directory import LogDirectory
from storage.directory.reserve import RESERVE_FILE, release_reserve
from storage.fs.files import is_disk_full

log = structlog.get_logger()

MAX_RESERVE_BYTES = 8 << 20


class Volume:
    """The reserve is a file, so that nobody else can take its space either.

    When the disk runs out, producers are refused and the file shrinks, to make room for offset
    commits, markers, rolls, checkpoints and metadata.
    """

    def __init__(self, directory: LogDirectory) -> None:
        self.directory = directory
        self.full = False
        self._reserve = Path(directory.path, RESERVE_FILE)
        self._reserve_bytes = min(MAX_RESERVE_BYTES, shutil.disk_usage(directory.path).total // 8)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.directory.path).free

    def ran_out(self) -> None:
        if not self.full:
            log.error("disk full, refusing writes", directory=self.directory.path)
        self.full = True
        release_reserve(self._reserve.parent)

    async def using_reserve(self, write: Callable[[], Awaitable[None]]) -> None:
        """If the disk turns out to be full, draw on the reserve and try once more."""
        try:
            await write()
        except OSError as error:
            if not is_disk_full(error):
                raise
            self.ran_out()
            await write()

    def check(self) -> None:
        """Call at start and then now and again: draws on the reserve, or makes it whole."""
        free = self.free_bytes()
        missing = max(self._reserve_bytes - self._held_bytes(), 0)
        margin = self._reserve_bytes // (2 if self.full else 8)  # two, so that it does not flap
        if free < missing + margin:
            if not self.full:
                self.ran_out()
        elif missing or self.full:
            try:
                self._fill_reserve()
            except OSError:
                self.ran_out()
                return
            if self.full:
                log.info("disk has room again", directory=self.directory.path, free_bytes=free)
            self.full = False

    def _held_bytes(self) -> int:
        with suppress(OSError):
            return self._reserve.stat().st_size
        return 0

    def _fill_reserve(self) -> None:
        with self._reserve.open("ab") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, self._reserve_bytes)
            else:
                file.write(bytes(max(self._reserve_bytes - file.tell(), 0)))
