"""Runs the cleaner on its threads, and puts the segments that it writes into their logs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from broker.cleanup.outcomes import Outcome, Tally
from broker.cleanup.removals import Removals
from broker.replicas.manager import Partitions
from broker.replicas.partition import Partition
from storage.cleanup.cleaner.pace import Interrupted, Pace
from storage.cleanup.cleaner.rewrite import Rewrite

T = TypeVar("T")

MAX_THREADS = 64  # each starts only when it is needed
PROGRESS_SECONDS = 0.1


class Rewriter:
    def __init__(self, removals: Removals, partitions: Partitions) -> None:
        self.pace = Pace()
        self._partitions = partitions
        self._removals = removals
        self._threads = ThreadPoolExecutor(MAX_THREADS, "cleaner")

    def on_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def carry_out(
        self,
        partition: Partition,
        job: Rewrite,
        outcome: Outcome,
        tally: Tally | None = None,
        *,
        unlink_at_once: bool = False,
    ) -> None:
        """Adds to `outcome`. The caller holds the partition's maintenance lock."""
        if partition.log.recovery_point < job.needs_synced:
            await partition.flush()
        closed_below = min(job.needs_synced, partition.log.segments[-1].base_offset)
        await partition.journal.release(partition.log.id, closed_below)
        while True:
            staging = self.on_thread(job.stage_next)
            while tally and not staging.done():
                await asyncio.wait([staging], timeout=PROGRESS_SECONDS)
                tally.note(partition, job)
            if (new := await staging) is None:
                break
            if not (partition.online and new.install()):
                with suppress(OSError):
                    await self.on_thread(new.discard)
                raise Interrupted
            try:
                removal = await self.on_thread(new.settle)
            except OSError as error:
                partition.fail(error)
                raise
            self._removals.add(partition, removal, new.replaced_bytes)
            if unlink_at_once:
                await self._removals.unlink_now(partition)
            if partition.log.config.tiered and self._partitions.bucket:
                await self._partitions.bucket.make_room(partition, new.segment)
        job.finish()
        outcome.segments += job.segments_replaced
        outcome.freed_bytes += job.bytes_before - job.bytes_after
        outcome.records_removed += job.records_removed

    def close(self) -> None:
        self._threads.shutdown()
