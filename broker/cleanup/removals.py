"""The `*.deleted` files that are waiting out `file.delete.delay.ms`."""

import asyncio

import structlog
from msgspec import Struct

from broker.replicas.partition import Partition
from broker.runtime.periodic import PeriodicJob
from broker.services import Services
from storage.fs.folder import Removal

log = structlog.get_logger()

LOOK_MS = 1000  # while files wait: how soon a full disk is noticed
RETRY_MS = 60_000


class Waiting(Struct, eq=False):
    removal: Removal
    size: int
    due_ms: int


class Removals:
    def __init__(self, services: Services) -> None:
        self._clock, self._workers = services.clock, services.workers
        self._waiting: dict[Partition, list[Waiting]] = {}
        self._unlinking = asyncio.Lock()
        self._next_ms: int | None = None  # no later than anything is due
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

    async def unlink_due(self) -> None:
        now_ms = self._clock.now_ms()
        for partition, waiting in list(self._waiting.items()):
            at_once = partition.disk_pressed or partition.log.deleted
            if at_once or any(each.due_ms <= now_ms for each in waiting):
                due = [each for each in waiting if at_once or each.due_ms <= now_ms]
                try:
                    await self._unlink(partition, due)
                except OSError as error:
                    log.warning("files not removed", partition=partition.name, cause=str(error))
                    for each in due:
                        each.due_ms = now_ms + RETRY_MS
        times = (each.due_ms for waiting in self._waiting.values() for each in waiting)
        self._next_ms = min(times, default=None)

    async def _unlink(self, partition: Partition, due: list[Waiting]) -> None:
        async with self._unlinking:
            for each in list(due):
                if each not in self.of(partition):
                    continue
                if not partition.log.deleted:  # or else the whole folder goes
                    await self._workers.run(each.removal.run)
                self._waiting[partition].remove(each)
                if not self._waiting[partition]:
                    del self._waiting[partition]

    def _pause_ms(self) -> int | None:
        return None if self._next_ms is None else min(self._next_ms - self._clock.now_ms(), LOOK_MS)
