"""One page of a topic's records: its partitions, merged by time, until a bound is reached."""

import heapq
import math
from collections.abc import Sequence
from time import monotonic

from broker.admin.records.cursor import Offsets
from broker.admin.records.fetching import EARLIEST, LATEST
from broker.admin.records.reader import PIECE_BYTES, Plan, Reader, size_of
from protocol.errors import ErrorCode, KafkaError
from protocol.records.record import Record

PAGE_BYTES = 4 << 20  # the last record may go beyond it
HELD_BYTES = 32 << 20  # of records that wait for their turn
READ_BYTES = 64 << 20
SECONDS = 1.0
FIRST_LOOK_SECONDS = 5.0  # the order is right only once every partition has been looked at
LEAST_PIECE_BYTES = 16 << 10


class Search:
    def __init__(self, plan: Plan) -> None:
        self.page: list[tuple[int, Record]] = []  # each with its partition
        self.failures: dict[int, KafkaError] = {}
        self.began: Offsets = {}
        self._plan = plan
        self._readers: list[Reader] = []
        self._read_bytes = 0

    @property
    def reached(self) -> Offsets:
        return self.began | {each.index: each.place for each in self._readers}

    @property
    def offsets_read(self) -> int:
        return sum(abs(each.place - self.began[each.index]) for each in self._readers)

    @property
    def offsets_left(self) -> int:
        readable = (each for each in self._readers if each.index not in self.failures)
        return sum(abs(each.goal - each.place) for each in readable)

    async def run(self, indexes: Sequence[int], places: Offsets) -> None:
        """A partition that `places` lacks is read from its edge."""
        await self._place_readers(indexes, places)
        deadline, held = monotonic() + FIRST_LOOK_SECONDS, 0
        queue: list[tuple[float, int, Reader]] = []
        for reader in self._readers:
            while self._has_more(reader) and reader.timestamp is None and monotonic() < deadline:
                await self._read(reader)
            if reader.timestamp is not None:
                self._enqueue(queue, reader)
            if (held := held + sum(map(size_of, reader.found))) >= HELD_BYTES:
                break
        await self._merge(queue)

    async def _merge(self, queue: list[tuple[float, int, Reader]]) -> None:
        deadline, size, self._read_bytes = monotonic() + SECONDS, 0, 0
        while queue and len(self.page) < self._plan.limit and size < PAGE_BYTES:
            *_, reader = heapq.heappop(queue)
            if reader.found:
                self.page.append((reader.index, record := reader.found.popleft()))
                size += size_of(record)
            elif self._read_bytes < READ_BYTES and monotonic() < deadline:
                await self._read(reader)
            else:
                return
            self._enqueue(queue, reader)

    async def _place_readers(self, indexes: Sequence[int], places: Offsets) -> None:
        plan, since = self._plan, self._plan.criteria.since
        starts = await plan.fetcher.offsets_at(indexes, EARLIEST if since is None else since)
        ends = await plan.fetcher.offsets_at(indexes, LATEST)
        first_bytes = max(PIECE_BYTES // len(indexes), LEAST_PIECE_BYTES)
        self.began = dict(places)
        for index in indexes:
            start, end = starts[index], ends[index]
            if isinstance(start, KafkaError):
                self.failures[index] = start
            elif isinstance(end, KafkaError):
                self.failures[index] = end
            else:
                if start < 0 and since is not None:
                    # Nothing was that new, but something may have come before the end was read.
                    again = (await plan.fetcher.offsets_at([index], since))[index]
                    start = again if isinstance(again, int) and again >= 0 else end
                start = min(start, end)
                edge, goal = (end, start) if plan.backwards else (start, end)
                place = self.began[index] = min(max(places.get(index, edge), start), end)
                self._readers.append(Reader(plan, index, place, goal, first_bytes))

    async def _read(self, reader: Reader) -> None:
        try:
            self._read_bytes += await reader.read()
        except KafkaError as error:
            self.failures[reader.index] = error
        except (OSError, ValueError) as error:
            self.failures[reader.index] = KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, str(error))

    def _has_more(self, reader: Reader) -> bool:
        return reader.place != reader.goal and reader.index not in self.failures

    def _enqueue(self, queue: list[tuple[float, int, Reader]], reader: Reader) -> None:
        if self._has_more(reader):
            time = -math.inf if reader.timestamp is None else reader.timestamp
            heapq.heappush(queue, (-time if self._plan.backwards else time, reader.index, reader))
