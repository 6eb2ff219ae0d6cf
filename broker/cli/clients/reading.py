"""Reads a topic from its partitions' leaders, without joining a group."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from time import monotonic
from typing import Any, Protocol

from aiokafka.record.default_records import DefaultRecordBatch

from broker.cli.clients.client import REQUEST_MS, RETRY_SECONDS, Address, Client, check
from broker.cli.clients.leaders import LEADER_CHANGING, Place, by_leader
from broker.cli.clients.offsets import EARLIEST, LATEST, every_offset_at
from broker.cli.clients.topic_calls import find_topic
from broker.cli.output import Exit, Failure
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from protocol.records.batch import INT64_MAX, flatten, has_valid_crc, iter_batches, read_header
from protocol.records.record import Header

WAIT_MS = 200
PARTITION_BYTES, RESPONSE_BYTES = 1 << 20, 8 << 20
FETCH_VERSION = 11  # it names topics, and every Kafka since 2.3 serves it


class Consumed(Protocol):
    """A record as aiokafka's compiled decoder gives it."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header]


Records = tuple[int, list[Consumed]]  # of one partition


class Reader:
    def __init__(
        self,
        client: Client,
        topic: str,
        starts: dict[Place, int],
        ends: dict[Place, int] | None,
        *,
        committed: bool,
    ) -> None:
        """Without `ends` it reads for ever, and waits for any broker that is away."""
        self._client, self._topic, self._committed = client, topic, committed
        self._positions, self._follows = dict(starts), ends is None
        self._ends = dict.fromkeys(starts, INT64_MAX) if ends is None else ends
        self._leaders: dict[Address, list[Place]] = {}

    async def read(self) -> AsyncGenerator[Records]:
        progress_at = monotonic()
        while unread := {p for p, offset in self._positions.items() if offset < self._ends[p]}:
            try:
                async for records in self._fetch(unread):
                    yield records
                    progress_at = monotonic()
            except (Failure, KafkaError) as error:
                gave_up = not self._follows and monotonic() > progress_at + REQUEST_MS / 1000
                if gave_up or not _may_pass(error):
                    raise
                self._leaders = {}
                await asyncio.sleep(RETRY_SECONDS)
                await self._check_topic()

    async def _check_topic(self) -> None:
        try:
            await find_topic(self._client, self._topic)
        except Failure as error:
            if not (self._follows and _may_pass(error)):
                raise

    async def _fetch(self, unread: set[Place]) -> AsyncIterator[Records]:
        """Once from each leader. What fails is raised after what the others gave."""
        self._leaders = self._leaders or await by_leader(self._client, unread)
        asked = {leader: unread.intersection(led) for leader, led in self._leaders.items()}
        calls = [self._call(leader, places) for leader, places in asked.items() if places]
        trouble: BaseException | None = None
        if sum(map(len, asked.values())) < len(unread):
            trouble = KafkaError(ErrorCode.LEADER_NOT_AVAILABLE)
        for answer in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(answer, BaseException):
                trouble = answer
                continue
            drained = not any(each.records for each in answer)
            for each in answer:
                place = self._topic, each.partition_index
                if each.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
                    await self._return_to_log(place)
                elif each.error_code in LEADER_CHANGING:
                    trouble = KafkaError(ErrorCode(each.error_code))
                else:
                    check(each)
                    for records in self._records(place, each):
                        yield each.partition_index, records
                    readable = each.last_stable_offset if self._committed else each.high_watermark
                    if drained and readable >= self._ends[place]:  # cleanup took the last ones
                        self._positions[place] = self._ends[place]
        if trouble:
            raise trouble

    async def _call(self, leader: Address, places: set[Place]) -> list[Any]:
        partitions = [
            FetchPartition(p[1], -1, self._positions[p], partition_max_bytes=PARTITION_BYTES)
            # A response fills up from the first, so the one that is least far on goes there.
            for p in sorted(places, key=lambda place: (self._positions[place], place))
        ]
        request = FetchRequest(
            max_wait_ms=WAIT_MS,
            min_bytes=1,
            max_bytes=RESPONSE_BYTES,
            isolation_level=int(self._committed),
            topics=[FetchTopic(self._topic, partitions=partitions)],
        )
        response = await self._client.call(request, leader, version=FETCH_VERSION)
        check(response)
        return [each for topic in response.responses for each in topic.partitions]

    async def _return_to_log(self, place: Place) -> None:
        start, end = [
            (await every_offset_at(self._client, [place], which))[place]
            for which in (EARLIEST, LATEST)
        ]
        self._positions[place] = min(max(self._positions[place], start), end)
        if not self._follows:
            self._ends[place] = min(self._ends[place], end)

    def _records(self, place: Place, data: Any) -> Iterator[list[Consumed]]:
        aborted = sorted((t.first_offset, t.producer_id) for t in data.aborted_transactions or ())
        aborting, end = set[int](), self._ends[place]
        found: list[Consumed] = []
        try:
            for batch in iter_batches(data.records or b""):
                header, start = read_header(batch), self._positions[place]
                if not has_valid_crc(batch):
                    raise ValueError
                while aborted and aborted[0][0] <= header.last_offset:
                    aborting.add(aborted.pop(0)[1])
                if header.is_control:
                    aborting.discard(header.producer_id)
                elif not (header.is_transactional and header.producer_id in aborting):
                    records = DefaultRecordBatch(bytes(flatten(batch, header)))
                    whole = start <= header.base_offset and header.last_offset < end
                    found += records if whole else [r for r in records if start <= r.offset < end]
                self._positions[place] = max(header.next_offset, start)
        except ValueError:
            yield found
            message = "{}-{} is damaged at offset {}. Check its files with `cordwood verify`."
            raise Failure(message.format(*place, self._positions[place]), Exit.DAMAGED) from None
        yield found


def _may_pass(error: Failure | KafkaError) -> bool:
    if isinstance(error, Failure):
        return error.exit_code == Exit.UNREACHABLE
    return error.code in LEADER_CHANGING
