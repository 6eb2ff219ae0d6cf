"""A data directory's free space, and the reserve that outlasts a full disk."""

from collections.abc import Awaitable, Callable

import structlog

from storage.directory.directory import LogDirectory
from storage.directory.reserve import Reserve
from storage.fs.files import Space, is_disk_full

log = structlog.get_logger()


class Volume:
    """When the disk runs out, producers are refused and the reserve shrinks, to make room for
    offset commits, markers, rolls, checkpoints and metadata.
    """

    def __init__(self, directory: LogDirectory) -> None:
        self.directory = directory
        self.full = False
        self._files = directory.folder.files
        self._reserve = Reserve(directory.path, self._files)
        self._warned = False

    def space(self) -> Space:
        return self._files.space(self.directory.path)

    def free_bytes(self) -> int:
        return self.space().free

    def ran_out(self) -> None:
        if not self.full:
            log.error("disk full, refusing writes", directory=self.directory.path)
        self.full = True
        self._reserve.release()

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
        free, full_size = self.free_bytes(), self._reserve.full_size()
        missing = max(full_size - self._reserve.size(), 0)
        margin = full_size // (2 if self.full else 8)  # two, so that it does not flap
        if free < missing + margin:
            if not self.full:
                self.ran_out()
        elif missing and not self._has_room_for_reserve():
            self.ran_out()
        elif self.full:
            log.info("disk has room again", directory=self.directory.path, free_bytes=free)
            self.full = False

    def _has_room_for_reserve(self) -> bool:
        """Fills it to find out, because the free space says nothing of quotas."""
        try:
            self._reserve.fill()
        except OSError as error:
            if is_disk_full(error):
                return False
            if not self._warned:  # any other trouble with the reserve is no reason to refuse writes
                log.warning(
                    "cannot keep a reserve", directory=self.directory.path, error=str(error)
                )
            self._warned = True
        return True
