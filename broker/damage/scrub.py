"""The scrub: reads all that is stored, slowly, so that damage is found before it is needed."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

import structlog
from msgspec import Struct

from broker.damage.repairs import Repairs
from broker.metadata.service import Metadata
from broker.replicas.manager import Partitions
from broker.replicas.partition import Partition
from broker.runtime.workers import Workers
from protocol.errors import KafkaError
from storage.clock import Clock
from storage.log.checksummed import format_checksummed, parse_checksummed
from storage.recovery.scrub import AbortFinder, scrub_segment
from storage.segment.seek import slot_of
from storage.segment.segment import DamagedSegment

logger = structlog.get_logger()

POSITION_FILE = "scrub-position"
FIRST_PAUSE_MS = 600_000  # after a start
# A pass begins this often, and is paced to end in time. So no byte waits for more than a week.
PASS_MS = 3 * 86_400_000
MIN_BYTES_PER_SECOND = 1 << 20
SAVE_MS = 60_000


class Position(Struct):
    """Saved, so that a broker that is often restarted still gets through."""

    began_ms: int = 0
    partition: str | None = None  # None between passes
    offset: int = 0


class Scrubbed(Struct):
    partitions: int = 0
    size: int = 0
    repaired: list[str] = []  # the partitions in which something was wrong


class Scrub:
    def __init__(
        self,
        partitions: Partitions,
        repairs: Repairs,
        metadata: Metadata,
        workers: Workers,
        clock: Clock,
    ) -> None:
        self._partitions, self._repairs, self._metadata = partitions, repairs, metadata
        self._workers, self._clock = workers, clock
        self._folder = partitions.volumes[0].directory.folder
        self._saved_ms = 0

    def start(self) -> None:
        self._workers.repeat("scrub", self.run_if_due, FIRST_PAUSE_MS)

    async def run_now(self, progress: Callable[[int, int], None] | None) -> Scrubbed:
        """A whole pass, at full speed. It returns once all that it found has been acted on."""
        found, partitions = Scrubbed(), list(self._partitions.all())
        total = sum(each.log.local_size for each in partitions)
        for partition in partitions:
            found.partitions += 1
            async for _, size in self._steps(partition, 0, found):
                found.size += size
                if progress:
                    progress(min(found.size, total), total)
        return found

    async def run_if_due(self) -> None:
        """Begins the background pass, or goes on with it."""
        if not self._max_rate:
            return
        position, now_ms = Position(), self._clock.real_ms()
        with suppress(ValueError):
            position = parse_checksummed(self._folder.read(POSITION_FILE) or b"", Position)
        if position.partition is None:
            if 0 <= now_ms - position.began_ms < PASS_MS:
                return
            position = Position(now_ms, "")
        found, partitions = Scrubbed(), sorted(self._partitions.all(), key=lambda each: each.name)
        needed = sum(each.log.local_size for each in partitions) * 1000 / PASS_MS
        for partition in [each for each in partitions if each.name >= (position.partition or "")]:
            if partition.name != position.partition:
                position.partition, position.offset = partition.name, 0
            async for offset, size in self._steps(partition, position.offset, found):
                position.offset = offset
                if not (limit := self._max_rate):
                    return
                found.size += size
                await asyncio.sleep(size / min(max(needed, MIN_BYTES_PER_SECOND), limit))
                if abs(self._clock.real_ms() - self._saved_ms) > SAVE_MS:
                    await self._save(position)
        await self._save(Position(position.began_ms))
        logger.info("scrub finished", bytes=found.size, repaired=found.repaired)

    @property
    def _max_rate(self) -> int:
        return self._metadata.image.config.settings.cordwood_scrub_max_bytes_per_second

    async def _save(self, position: Position) -> None:
        self._saved_ms = self._clock.real_ms()
        save = partial(self._folder.replace, POSITION_FILE, format_checksummed(position))
        with suppress(OSError):  # the next start then goes over more
            await self._workers.run(save)

    async def _steps(
        self, partition: Partition, offset: int, found: Scrubbed
    ) -> AsyncIterator[tuple[int, int]]:
        """The base offset of the segment at hand, and the bytes read. Then it has them repaired."""
        log, aborts, end_offset = partition.log, AbortFinder(), partition.log.end_offset
        # The place is kept as an offset, because segments can be merged or deleted meanwhile.
        while partition.online and offset < end_offset:
            slot = slot_of(log.segments, offset)
            segment = log.segments[slot].snapshot()
            later = log.segments[slot + 1 : slot + 2]
            offset = later[0].base_offset if later else end_offset
            if segment.is_tiered:  # each read checks its pieces
                aborts = AbortFinder()
                continue
            steps = scrub_segment(segment, log.epochs.entries, aborts)
            try:
                while size := await self._workers.run(partial(next, steps, 0)):
                    yield segment.base_offset, size
                    if segment.checks.withdrawn or not partition.online:
                        break
            except DamagedSegment:
                aborts = AbortFinder()
            except OSError as error:
                logger.warning("segment not scrubbed", file=segment.file.path, cause=str(error))
        if log.damaged_segments or any(each.index_faults for each in log.segments):
            found.repaired.append(partition.name)
            with suppress(KafkaError):
                await self._repairs.repair(partition)
