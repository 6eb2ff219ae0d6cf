"""Reads certificates and tokens again while the broker runs: when their files change, or on SIGHUP.

Whatever cannot be read again stays as it was, and the log says why.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import structlog

from broker.config.loading import StaticConfig
from broker.runtime.errors import StartupError
from broker.runtime.periodic import PeriodicJob
from broker.runtime.workers import Workers

log = structlog.get_logger()

T = TypeVar("T")
Files = Callable[[StaticConfig], Iterable[str]]

CHECK_MS = 1000


@dataclass
class _Watch:
    what: str
    read: Callable[[StaticConfig], Any]
    use: Callable[[Any], None]
    files: Files | None
    seen: list[object]


class Reloader:
    def __init__(self, static: StaticConfig, load: Callable[[], StaticConfig]) -> None:
        """`load` reads the settings anew."""
        self.on_request: list[Callable[[], None]] = []  # for parts that do their own reading
        self._static, self._load = static, load
        self._watches: list[_Watch] = []
        self._requested = False
        self._job = PeriodicJob("reload", self._reload, self._pause_ms)

    def watch(
        self,
        what: str,
        read: Callable[[StaticConfig], T],
        use: Callable[[T], None],
        files: Files | None = None,
    ) -> None:
        """Passes what `read` gives to `use`, now and after each change.

        `read` may block, and raises StartupError, which this first time is the caller's.
        """
        seen = _states(files, self._static)
        use(read(self._static))
        self._watches.append(_Watch(what, read, use, files, seen))

    def request(self) -> None:
        """Reads the settings again, and then everything, whether or not it has changed."""
        self._requested = True
        self._job.wake()

    def start(self, workers: Workers) -> None:
        self._workers = workers
        workers.spawn(self._job.run())

    def _pause_ms(self) -> int | None:
        return CHECK_MS if self._requested or any(each.files for each in self._watches) else None

    async def _reload(self) -> None:
        requested, self._requested = self._requested, False
        if requested:
            try:
                self._static = await self._workers.run(self._load)
            except StartupError as error:
                log.error("not reloaded; the old stays in use", what="settings", cause=str(error))
            for callback in self.on_request:
                callback()
        for watch in self._watches:
            # Before the reading, so that a file caught half written is read again.
            states = await self._workers.run(partial(_states, watch.files, self._static))
            if requested or states != watch.seen:
                watch.seen = states
                await self._read_again(watch)
        if requested:
            log.info("reload finished")

    async def _read_again(self, watch: _Watch) -> None:
        try:
            watch.use(await self._workers.run(partial(watch.read, self._static)))
        except StartupError as error:
            log.error("not reloaded; the old stays in use", what=watch.what, cause=str(error))
        else:
            log.info("reloaded", what=watch.what)


def _states(files: Files | None, static: StaticConfig) -> list[object]:
    return [_state(path) for path in files(static)] if files else []


def _state(path: str) -> object:
    """It follows links, which is how Kubernetes and certbot swap files."""
    try:
        found = os.stat(os.path.expanduser(path))
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
