"""Asks a topic's leaders for offsets and for batches, as a consumer would."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

from broker.metadata.topics import Topic
from broker.requests.any_broker import AnyBroker
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError, raise_if
from protocol.messages.fetch import (
    FetchPartition,
    FetchRequest,
    FetchResponse,
    FetchTopic,
    PartitionData,
)
from protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopic,
)
from protocol.records.batch import BatchHeader, has_valid_crc, iter_batches, read_header
from storage.fs.files import FileRange

LATEST, EARLIEST = -1, -2
CONSUMER = -1

Batch = tuple[memoryview, BatchHeader]


class Fetched(NamedTuple):
    batches: list[Batch]  # without markers, and without what the isolation level hides
    next_offset: int | None  # None if the log has nothing more
    size: int


async def offsets_at(
    brokers: AnyBroker, topic: Topic, indexes: Iterable[int], time: int, committed: bool = False
) -> dict[int, int | KafkaError]:
    """By partition. An offset is -1 where no record is that new."""
    led = defaultdict[int, list[int]](list)
    for index in indexes:
        led[topic.partitions[index].leader].append(index)
    found: dict[int, int | KafkaError] = {}

    async def ask(leader: int) -> None:
        asked = [ListOffsetsPartition(index, timestamp=time) for index in led[leader]]
        request = ListOffsetsRequest(CONSUMER, committed, [ListOffsetsTopic(topic.name, asked)])
        try:
            response = await brokers.ask(leader, request, ListOffsetsResponse)
        except KafkaError as error:
            found.update(dict.fromkeys(led[leader], error))
            return
        for each in response.topics[0].partitions:
            code = ErrorCode(each.error_code)
            found[each.partition_index] = KafkaError(code) if code else each.offset

    await asyncio.gather(*map(ask, led))
    return found


class Fetcher:
    def __init__(self, brokers: AnyBroker, workers: Workers, topic: Topic, committed: bool) -> None:
        self._brokers, self._workers = brokers, workers
        self._topic, self._committed = topic, committed

    async def offsets_at(self, indexes: Iterable[int], time: int) -> dict[int, int | KafkaError]:
        return await offsets_at(self._brokers, self._topic, indexes, time, self._committed)

    async def fetch(self, index: int, offset: int, max_bytes: int) -> Fetched:
        """At least one batch, if there is one. Raises KafkaError."""
        topic = self._topic
        asked = FetchPartition(index, fetch_offset=offset, partition_max_bytes=max_bytes)
        request = FetchRequest(
            isolation_level=self._committed, topics=[FetchTopic(topic.name, topic.id, [asked])]
        )
        response = await self._brokers.ask(topic.partitions[index].leader, request, FetchResponse)
        raise_if(response.error_code)
        answer = response.responses[0].partitions[0]
        if answer.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:  # retention has been faster
            if isinstance(start := (await self.offsets_at([index], EARLIEST))[index], KafkaError):
                raise start
            return Fetched([], start if start > offset else None, 0)
        raise_if(answer.error_code)
        return await self._workers.run(lambda: _unpack(answer))


def _unpack(answer: PartitionData) -> Fetched:
    records = answer.records or b""
    data = records.read() if isinstance(records, FileRange) else cast(bytes, records)
    batches = [(batch, read_header(batch)) for batch in iter_batches(data)]
    next_offset = batches[-1][1].next_offset if batches else None
    return Fetched(list(_visible(batches, answer)), next_offset, len(data))


def _visible(batches: list[Batch], answer: PartitionData) -> Iterator[Batch]:
    aborted = sorted(answer.aborted_transactions or (), key=lambda each: -each.first_offset)
    aborting = set[int]()
    for batch, header in batches:
        if not has_valid_crc(batch):
            raise ValueError(f"the batch at offset {header.base_offset} has a wrong CRC")
        while aborted and aborted[-1].first_offset <= header.last_offset:
            aborting.add(aborted.pop().producer_id)
        if header.is_control:
            aborting.discard(header.producer_id)
        elif not (header.is_transactional and header.producer_id in aborting):
            yield batch, header
