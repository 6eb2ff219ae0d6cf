"""Goes through one partition for a search, forwards or backwards, a piece at a time."""

from collections import deque
from functools import partial
from time import monotonic
from typing import NamedTuple

from broker.admin.records.criteria import Criteria
from broker.admin.records.fetching import Batch, Fetcher
from broker.runtime.workers import Workers
from protocol.records.record import Record, read_records

PIECE_BYTES = 1 << 20
PIECE_SECONDS = 0.25  # decoding can be slow
MAX_FOUND_BYTES = 1 << 20  # the last record may go beyond it


class Plan(NamedTuple):
    """What the readers of one search share."""

    fetcher: Fetcher
    workers: Workers
    criteria: Criteria
    limit: int
    backwards: bool


class _Sifted(NamedTuple):
    found: list[Record]
    place: int | None  # where it stopped, if that was before the end
    timestamp: int | None
    size: int


class Reader:
    """A place is an offset, and lies just before the record that has it."""

    def __init__(self, plan: Plan, index: int, place: int, goal: int, first_bytes: int) -> None:
        self.index = index
        self.goal = goal
        self.found = deque[Record]()  # in the order of reading
        self._plan = plan
        self._place = place
        self._timestamp: int | None = None  # at `_place`
        self._bytes = first_bytes  # little at first, since a page may need nothing from here
        self._span = plan.limit  # offsets in a piece, going backwards

    @property
    def place(self) -> int:
        """Where a later search must go on, so that it misses nothing that is left in `found`."""
        return self.found[0].offset + self._plan.backwards if self.found else self._place

    @property
    def timestamp(self) -> int | None:
        """How far it has come in time. None before it has seen a record."""
        return self.found[0].timestamp if self.found else self._timestamp

    async def read(self) -> int:
        """Moves on, and may add to `found`. Returns the bytes that this took. Raises KafkaError."""
        backwards = self._plan.backwards
        batches, other_end, size = await (self._before() if backwards else self._after())
        offsets = range(*sorted((self._place, other_end)))
        if decoder := self._plan.criteria.decoder:
            await decoder.prepare(each for batch, _ in batches for each in read_records(batch))
        sifted = await self._plan.workers.run(partial(_sift, self._plan, batches, offsets))
        self.found += sifted.found
        self._place = other_end if sifted.place is None else sifted.place
        if sifted.timestamp is not None:
            self._timestamp = sifted.timestamp
        self._bytes = min(self._bytes * 4, PIECE_BYTES)
        return max(size, sifted.size)

    async def _after(self) -> tuple[list[Batch], int, int]:
        batches, end, size = await self._plan.fetcher.fetch(self.index, self._place, self._bytes)
        return batches, self.goal if end is None else min(end, self.goal), size

    async def _before(self) -> tuple[list[Batch], int, int]:
        """A log is only read forwards, so this guesses how many offsets make a piece."""
        first = max(self._place - self._span, self.goal)
        offset: int | None = first
        batches: list[Batch] = []
        size = 0
        while offset is not None and offset < self._place:
            if size >= self._bytes:
                self._span = max(min(offset - first, self._span // 2), 1)
                return [], self._place, size
            fetched = await self._plan.fetcher.fetch(self.index, offset, self._bytes)
            batches += fetched.batches
            offset = fetched.next_offset
            size += fetched.size
        used = sum(len(batch) for batch, header in batches if header.base_offset < self._place)
        if batches:  # a batch is parsed whole anyway
            first = max(min(first, batches[0][1].base_offset), self.goal)
        self._span = (self._place - first) * (4 if used * 4 <= self._bytes else 1)
        return batches, first, size


def _sift(plan: Plan, batches: list[Batch], offsets: range) -> _Sifted:
    found: list[Record] = []
    size = found_size = 0
    timestamp, deadline = None, monotonic() + PIECE_SECONDS
    for batch, header in reversed(batches) if plan.backwards else batches:
        if header.base_offset >= offsets.stop or not header.record_count:
            continue
        records, batch_size = plan.criteria.select(batch, header)
        size += batch_size
        for record in reversed(list(records)) if plan.backwards else records:
            if record.offset in offsets:
                found.append(record)
                found_size += size_of(record)
                if len(found) == plan.limit or found_size >= MAX_FOUND_BYTES:
                    place = record.offset + (not plan.backwards)
                    return _Sifted(found, place, record.timestamp, size)
        timestamp = header.max_timestamp
        place = header.base_offset if plan.backwards else header.next_offset
        is_large = size >= 8 * PIECE_BYTES  # it was compressed very well
        if (is_large or monotonic() > deadline) and place in offsets:
            return _Sifted(found, place, timestamp, size)
    return _Sifted(found, None, timestamp, size)


def size_of(record: Record, clip: int | None = None) -> int:
    parts = (record.key, record.value, *(part for header in record.headers for part in header))
    return sum(len((part or b"")[:clip]) + 16 for part in parts)
