"""The requests behind `cordwood groups`."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from broker.cli.clients.client import RETRY_SECONDS, Address, Client, check
from broker.cli.clients.offsets import LATEST, Place, offsets_at
from broker.coordinators.groups.embedded import CONSUMER, read_assignment
from protocol.errors import ErrorCode, KafkaError, MalformedMessage
from protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from protocol.messages.describe_groups import DescribeGroupsRequest
from protocol.messages.find_coordinator import FindCoordinatorRequest
from protocol.messages.list_groups import ListGroupsRequest
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from protocol.messages.offset_fetch import OffsetFetchRequest

ATTEMPTS = 40
_PASSING = (
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_COORDINATOR,
)


class Member(Struct):
    id: str
    client_id: str
    host: str
    partitions: dict[str, list[int]]


class Position(Struct):
    topic: str
    partition: int
    offset: int | None
    end_offset: int | None
    lag: int | None
    member: str | None


class Group(Struct):
    id: str
    type: str
    state: str
    lag: int | None  # None unless that of every committed offset is known
    members: list[Member]
    offsets: list[Position]


async def group_ids(client: Client) -> list[str]:
    ids = set[str]()
    for broker in (await client.brokers()).values():
        response = await client.call(ListGroupsRequest(), broker)
        check(response)
        ids.update(each.group_id for each in response.groups)
    return sorted(ids)


async def describe(client: Client, group_id: str) -> Group | None:
    coordinator, committed = await _committed(client, group_id)
    found = await _describe_consumer_group(client, group_id, coordinator)
    if not (group := found or await _describe_classic_group(client, group_id, coordinator)):
        return None
    owners = {
        (topic, index): member.id
        for member in group.members
        for topic, indexes in member.partitions.items()
        for index in indexes
    }
    places = sorted(committed.keys() | owners)
    ends = await offsets_at(client, places, LATEST)
    for place in places:
        offset, end = committed.get(place), ends.get(place)
        lag = None if offset is None or end is None else max(end - offset, 0)
        group.offsets.append(Position(*place, offset, end, lag, owners.get(place)))
    lags = [each.lag for each in group.offsets if each.lag is not None]
    group.lag = sum(lags) if lags and len(lags) == len(committed) else None
    return group


async def commit(client: Client, group_id: str, offsets: Mapping[Place, int]) -> None:
    coordinator, _ = await _committed(client, group_id)
    by_topic = defaultdict(list)
    for (topic, index), offset in offsets.items():
        by_topic[topic].append(OffsetCommitRequestPartition(index, offset))
    topics = [OffsetCommitRequestTopic(*each) for each in by_topic.items()]
    response = await client.call(
        OffsetCommitRequest(group_id, topics=topics), coordinator, version=8
    )
    for topic in response.topics:
        for partition in topic.partitions:
            check(partition)


async def _committed(client: Client, group_id: str) -> tuple[Address, dict[Place, int]]:
    """Also the coordinator, which is waited for if it is still starting."""
    for _ in range(ATTEMPTS):
        response = await client.call(FindCoordinatorRequest(group_id), version=3)
        if not response.error_code:
            coordinator = response.host, response.port
            response = await client.call(OffsetFetchRequest(group_id, None), coordinator, version=7)
        if response.error_code not in _PASSING:
            break
        await asyncio.sleep(RETRY_SECONDS)
    check(response)
    return coordinator, {
        (topic.name, each.partition_index): each.committed_offset
        for topic in response.topics
        for each in topic.partitions
        if each.committed_offset >= 0
    }


async def _describe_consumer_group(client: Client, group_id: str, at: Address) -> Group | None:
    try:
        (found,) = (await client.call(ConsumerGroupDescribeRequest([group_id]), at)).groups
        check(found)
    except KafkaError as error:
        if error.code in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION):
            return None
        raise
    members = [
        _member(each, {t.topic_name: t.partitions for t in each.assignment.topic_partitions})
        for each in found.members
    ]
    return Group(group_id, "consumer", found.group_state, None, members, [])


async def _describe_classic_group(client: Client, group_id: str, at: Address) -> Group | None:
    (found,) = (await client.call(DescribeGroupsRequest([group_id]), at, version=5)).groups
    check(found)
    if found.group_state == "Dead":
        return None
    members = [_member(each, {}) for each in found.members]
    for member, each in zip(members, found.members, strict=True):
        with suppress(MalformedMessage):
            if found.protocol_type == CONSUMER:
                topics = read_assignment(each.member_assignment).assigned_partitions
                member.partitions = {topic.topic: topic.partitions for topic in topics}
    return Group(group_id, "classic", found.group_state, None, members, [])


def _member(described: Any, partitions: dict[str, list[int]]) -> Member:
    host = described.client_host.removeprefix("/")
    return Member(described.member_id, described.client_id, host, partitions)
