"""The `*.deleted` files that are waiting out `file.delete.delay.ms`."""

import asyncio
from collections.abc import Callable, Iterable
from weakref import WeakSet

import structlog
from msgspec import Struct

from broker.replicas.partition import Partition
from broker.runtime.periodic import PeriodicJob
from broker.services import Services
from storage.fs.folder import File, Removal

log = structlog.get_logger()

LOOK_MS = 1000  # while files wait: how soon a full disk is noticed
RETRY_MS = 60_000
MAX_HELD_OPEN = 64  # segments, each of which takes up to four descriptors


class Waiting(Struct, eq=False):
    removal: Removal
    size: int
    due_ms: int


class Hold:
    """The segments that a backup has yet to copy, by their `.log` files.

    An unlinked file can only be kept by a descriptor, so these keep their names where they may.
    `give_up` is called if too many cannot.
    """

    def __init__(self, files: Iterable[File], give_up: Callable[[], None]) -> None:
        self.files = set(files)  # any thread may discard one
        self._unlinked: WeakSet[File] = WeakSet()  # each closes when the backup lets go of it
        self._give_up = give_up

    def keep_open(self, files: list[File]) -> None:
        self._unlinked.update(self.files.intersection(files))
        if len(self._unlinked) > MAX_HELD_OPEN:
            self._give_up()


class Removals:
    def __init__(self, services: Services) -> None:
        self._clock, self._workers = services.clock, services.workers
        self._waiting: dict[Partition, list[Waiting]] = {}
        self._unlinking = asyncio.Lock()
        self._next_ms: int | None = None  # no later than anything is due
        self.hold: Hold | None = None
        self.job = PeriodicJob("unlink", self.unlink_due, self._pause_ms)

    def add(self, partition: Partition, removal: Removal, size: int) -> None:
        due_ms = self._clock.now_ms() + removal.delay_ms
        self._waiting.setdefault(partition, []).append(Waiting(removal, size, due_ms))
        if self._next_ms is None or due_ms < self._next_ms:
            self._next_ms = due_ms
            self.job.wake()

    def of(self, partition: Partition) -> list[Waiting]:
        return self._waiting.get(partition, [])

    @property
    def size(self) -> int:
        return sum(each.size for waiting in self._waiting.values() for each in waiting)

    async def unlink_now(self, partition: Partition) -> None:
        """Raises OSError if a file is left."""
        await self._unlink(partition, self.of(partition))

    async def unlink_unless_held(self, partition: Partition) -> None:
        """To gain space, which a file that a backup needs would not give."""
        await self._unlink(partition, [w for w in self.of(partition) if not self._is_held(w)])

    async def unlink_due(self) -> None:
        now_ms = self._clock.now_ms()
        for partition, waiting in list(self._waiting.items()):
            at_once = partition.volume.full or partition.log.deleted
            if at_once or any(each.due_ms <= now_ms for each in waiting):
                due = [each for each in waiting if at_once or each.due_ms <= now_ms]
                due = [each for each in due if partition.log.deleted or not self._is_held(each)]
                try:
                    await self._unlink(partition, due)
                except OSError as error:
                    log.warning("files not removed", partition=partition.name, cause=str(error))
                    for each in due:
                        each.due_ms = now_ms + RETRY_MS
        times = (each.due_ms for waiting in self._waiting.values() for each in waiting)
        self._next_ms = min(times, default=None)
        if self.hold and self._next_ms is not None:
            self._next_ms = max(self._next_ms, now_ms + LOOK_MS)

    def _is_held(self, waiting: Waiting) -> bool:
        return self.hold is not None and not self.hold.files.isdisjoint(waiting.removal.files)

    async def _unlink(self, partition: Partition, due: list[Waiting]) -> None:
        async with self._unlinking:
            for each in list(due):
                if each not in self.of(partition):
                    continue
                if not partition.log.deleted:  # or else the whole folder goes
                    if self.hold:
                        self.hold.keep_open(each.removal.files)
                    await self._workers.run(each.removal.run)
                self._waiting[partition].remove(each)
                if not self._waiting[partition]:
                    del self._waiting[partition]

    def _pause_ms(self) -> int | None:
        return None if self._next_ms is None else min(self._next_ms - self._clock.now_ms(), LOOK_MS)
