"""What each share group has yet to do, as its coordinator and its partitions' leaders tell it."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from broker.admin.queues.positions import unsent_ranges
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.metadata.topics import OFFSETS_TOPIC
from broker.requests.any_broker import AnyBroker
from protocol.errors import ErrorCode, KafkaError, raise_if
from protocol.messages import describe_share_group_offsets as offsets
from protocol.messages.list_groups import ListGroupsRequest, ListGroupsResponse
from protocol.messages.share_group_describe import (
    DescribedGroup,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
)

COUNTS = ("waiting", "in_flight", "backing_off", "dead")


class Counts(Struct, kw_only=True):
    """All are None if a leader could not be asked."""

    waiting: int | None = None
    in_flight: int | None = None
    backing_off: int | None = None
    dead: int | None = None
    oldest_age_ms: int | None = None


class QueuePartition(Counts):
    topic: str
    partition: int
    start_offset: int | None


class Worker(Struct):
    id: str
    client_id: str
    host: str


class Queue(Counts):
    id: str
    state: str
    members: list[Worker]
    partitions: list[QueuePartition]
    dead_letter_topic: str | None
    dead_letters: int | None = None  # that have not been sent back


class Queues:
    def __init__(self, brokers: AnyBroker, groups: GroupCoordinator) -> None:
        self._brokers, self._groups, self._metadata = brokers, groups, groups.services.metadata

    async def of_brokers(self, node_ids: Iterable[int]) -> tuple[list[Queue], bool]:
        """Those that the brokers coordinate, and whether all of them answered."""
        queues, failures = list[Queue](), list[KafkaError]()

        async def add_those_of(node_id: int) -> None:
            request = ListGroupsRequest(types_filter=["share"])
            try:
                listed = await self._brokers.ask(node_id, request, ListGroupsResponse)
                raise_if(listed.error_code)
                for each in listed.groups:
                    queues.append(await self.describe(each.group_id))
            except KafkaError as error:
                failures.append(error)

        await asyncio.gather(*map(add_those_of, node_ids))
        return sorted(queues, key=lambda each: each.id), not failures

    async def describe(self, group_id: str) -> Queue:
        coordinator, group = await self._find(group_id)
        wanted = offsets.DescribeShareGroupOffsetsRequestGroup(group_id, None)
        request = offsets.DescribeShareGroupOffsetsRequest([wanted], detailed=True)
        reply = await self._brokers.ask(
            coordinator, request, offsets.DescribeShareGroupOffsetsResponse
        )
        raise_if(reply.groups[0].error_code, reply.groups[0].error_message)
        partitions = [
            _partition(topic.topic_name, each)
            for topic in sorted(reply.groups[0].topics, key=lambda topic: topic.topic_name)
            for each in topic.partitions
        ]
        members = [Worker(m.member_id, m.client_id, m.client_host[1:]) for m in group.members]
        image = self._metadata.image
        letters = image.group_config(group_id)["errors.deadletterqueue.topic.name"] or None
        queue = Queue(group_id, group.group_state, members, partitions, letters)
        _add_up(queue, partitions)
        if letters and letters in image.topics:
            with suppress(KafkaError):
                unsent = await unsent_ranges(self._brokers, image, group_id, image.topics[letters])
                queue.dead_letters = sum(map(len, unsent))
        return queue

    async def _find(self, group_id: str) -> tuple[int, DescribedGroup]:
        if OFFSETS_TOPIC in self._metadata.image.topics:  # else asking would create it
            coordinator = await self._groups.leader_for(group_id)
            request = ShareGroupDescribeRequest([group_id])
            reply = await self._brokers.ask(coordinator, request, ShareGroupDescribeResponse)
            if (group := reply.groups[0]).error_code != ErrorCode.GROUP_ID_NOT_FOUND:
                raise_if(group.error_code, group.error_message)
                return coordinator, group
        message = f"There is no share group {group_id[:255]!r}."
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, message)


def _partition(
    topic: str, backlog: offsets.DescribeShareGroupOffsetsResponsePartition
) -> QueuePartition:
    def known(number: int) -> int | None:
        return None if number < 0 else number

    shown = QueuePartition(topic, backlog.partition_index, known(backlog.start_offset))
    if backlog.waiting >= 0:
        for name in (*COUNTS, "oldest_age_ms"):
            setattr(shown, name, known(getattr(backlog, name)))
    return shown


def _add_up(total: Counts, parts: Sequence[Counts]) -> None:
    if all(each.waiting is not None for each in parts):
        for name in COUNTS:
            setattr(total, name, sum(getattr(each, name) for each in parts))
        ages = (each.oldest_age_ms for each in parts if each.oldest_age_ms is not None)
        total.oldest_age_ms = max(ages, default=None)
