"""Writes records to a topic's partitions, in order, and waits until every replica has them."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Sequence
from time import monotonic
from typing import Self

from aiokafka.partitioner import DefaultPartitioner

from broker.cli.clients.client import REQUEST_MS, RETRY_SECONDS, Address, Client, check
from broker.cli.clients.leaders import LEADER_CHANGING, Place, by_leader
from broker.cli.clients.topic_calls import find_topic, indexes_of
from broker.cli.output import Exit, Failure
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData
from protocol.records.builder import build_batch
from protocol.records.record import Record

PRODUCE_VERSION = 8  # it names topics, and says why a record was refused
ALL_REPLICAS = -1
_TOO_LARGE = ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE


class Writer:
    def __init__(self, client: Client, topic: str, indexes: list[int], codec: int) -> None:
        self._client, self._topic, self._indexes, self._codec = client, topic, indexes, codec
        self._leaders: dict[Address, list[Place]] = {}
        self._batches: dict[int, deque[list[Record]]] = {}  # not yet written, by partition
        self.written = 0

    @classmethod
    async def open(cls, client: Client, topic: str, partition: int | None, codec: int) -> Self:
        """Creates the topic, if the broker does that for producers."""
        request = MetadataRequest([MetadataRequestTopic(name=topic)])
        for _ in range(10):  # one that is being created is unknown for a moment
            (found,) = (await client.call(request)).topics
            if found.error_code not in LEADER_CHANGING:
                check(found)
                break
            await asyncio.sleep(0.1)
        return cls(client, topic, indexes_of(await find_topic(client, topic), partition), codec)

    async def write(self, records: Sequence[Record]) -> None:
        """Only what a broker is known not to have written is sent again."""
        by_index, choose = defaultdict(list), DefaultPartitioner()
        only = self._indexes[0] if len(self._indexes) == 1 else None
        for each in records:
            index = choose(each.key, self._indexes, self._indexes) if only is None else only
            by_index[index].append(each)
        self._batches = {index: deque([batch]) for index, batch in by_index.items()}
        deadline = monotonic() + REQUEST_MS / 1000
        while self._batches:
            if await self._send_next(deadline):
                deadline = monotonic() + REQUEST_MS / 1000
            elif monotonic() > deadline:
                raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE)
            else:
                self._leaders = {}
                await asyncio.sleep(RETRY_SECONDS)

    async def _send_next(self, deadline: float) -> bool:
        """A batch for each partition. Whether any leader dealt with one."""
        places = [(self._topic, index) for index in self._indexes]
        try:
            self._leaders = self._leaders or await by_leader(self._client, places)
            for leader in self._leaders:  # one that has gone shows now, before anything is in doubt
                await self._client.call(ApiVersionsRequest(), leader, version=0)
        except Failure as failure:
            if failure.exit_code != Exit.UNREACHABLE or monotonic() > deadline:
                raise
            return False
        sends = (self._send(*each) for each in self._leaders.items())
        outcomes = await asyncio.gather(*sends, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return any(outcomes)

    async def _send(self, leader: Address, places: list[Place]) -> bool:
        data = [
            PartitionProduceData(
                index, memoryview(build_batch(self._batches[index][0], codec=self._codec))
            )
            for _, index in places
            if index in self._batches
        ]
        if not data:
            return False
        topics = [TopicProduceData(name=self._topic, partition_data=data)]
        request = ProduceRequest(None, ALL_REPLICAS, REQUEST_MS, topics)
        (topic,) = (await self._client.call(request, leader, version=PRODUCE_VERSION)).responses
        answered = [r for r in topic.partition_responses if r.error_code not in LEADER_CHANGING]
        for result in sorted(answered, key=lambda each: bool(each.error_code)):
            batches = self._batches[result.index]
            batch = batches.popleft()
            if result.error_code in _TOO_LARGE and len(batch) > 1:
                batches.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
                continue
            if result.record_errors:
                result.error_message = result.record_errors[0].batch_index_error_message
            check(result)
            self.written += len(batch)
            if not batches:
                del self._batches[result.index]
        return bool(answered)
