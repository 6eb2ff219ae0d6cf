"""The requests behind `cordwood groups`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from broker.cli.clients.client import Client, check
from broker.cli.clients.coordinators import ask_coordinator
from broker.cli.clients.leaders import Place
from broker.cli.clients.offsets import EARLIEST, LATEST, offsets_at
from broker.cli.output import Failure, not_found
from broker.coordinators.groups.embedded import CONSUMER, read_assignment, read_topic_names
from broker.coordinators.groups.positions import lag_of, total_lag
from protocol.errors import ErrorCode, KafkaError, MalformedMessage
from protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from protocol.messages.delete_groups import DeleteGroupsRequest
from protocol.messages.describe_groups import DescribeGroupsRequest
from protocol.messages.list_groups import ListGroupsRequest
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from protocol.messages.offset_fetch import OffsetFetchRequest
from protocol.topic_partition import by_topic


class Member(Struct):
    id: str
    client_id: str
    host: str
    partitions: dict[str, list[int]]
    subscription: list[str]


class Position(Struct):
    topic: str
    partition: int
    offset: int | None
    end_offset: int | None
    lag: int | None  # without an offset, all that the partition holds
    member: str | None


class Group(Struct):
    id: str
    type: str
    state: str
    lag: int | None  # None unless that of every partition is known
    members: list[Member]
    offsets: list[Position]

    def committed(self) -> dict[Place, int]:
        return {(p.topic, p.partition): p.offset for p in self.offsets if p.offset is not None}


async def group_ids(client: Client) -> list[str]:
    ids = set[str]()
    for broker in (await client.brokers()).values():
        response = await client.call(
            ListGroupsRequest(types_filter=["classic", "consumer"]), broker
        )
        check(response)
        ids.update(each.group_id for each in response.groups)
    return sorted(ids)


async def no_such_group(
    client: Client, group_id: str, next_step: str = "`cordwood groups list` shows them all."
) -> Failure:
    return not_found("group", group_id, await group_ids(client), next_step)


async def describe(client: Client, group_id: str) -> Group | None:
    """With every partition of each topic that it subscribes to, or has an offset in."""
    found = await _describe_consumer_group(client, group_id)
    if not (group := found or await _describe_classic_group(client, group_id)):
        return None
    committed = await _committed(client, group_id)
    owners = {
        (topic, index): member.id
        for member in group.members
        for topic, indexes in member.partitions.items()
        for index in indexes
    }
    places = committed.keys() | owners
    names = {topic for topic, _ in places}.union(*(each.subscription for each in group.members))
    for topic in (await client.metadata(sorted(names))).topics:
        places |= {(topic.name or "", each.partition_index) for each in topic.partitions}
    ends = await offsets_at(client, places, LATEST)
    starts = await offsets_at(client, places - committed.keys(), EARLIEST)
    for place in sorted(places):
        offset, end = committed.get(place), ends.get(place)
        lag = lag_of(offset, starts.get(place), end)
        group.offsets.append(Position(*place, offset, end, lag, owners.get(place)))
    group.lag = total_lag([each.lag for each in group.offsets])
    return group


async def commit(client: Client, group_id: str, offsets: Mapping[Place, int]) -> None:
    def worst(response: Any) -> Any:
        results = (each for topic in response.topics for each in topic.partitions)
        return max(results, key=lambda each: abs(each.error_code))

    topics = [
        OffsetCommitRequestTopic(
            name, [OffsetCommitRequestPartition(index, offsets[name, index]) for index in indexes]
        )
        for name, indexes in by_topic(offsets).items()
    ]
    request = OffsetCommitRequest(group_id, topics=topics)
    await ask_coordinator(client, group_id, request, worst, version=8)


async def delete(client: Client, group_id: str) -> None:
    await ask_coordinator(client, group_id, DeleteGroupsRequest([group_id]), lambda r: r.results[0])


async def _committed(client: Client, group_id: str) -> dict[Place, int]:
    request = OffsetFetchRequest(group_id, None)
    return {
        (topic.name, each.partition_index): each.committed_offset
        for topic in (await ask_coordinator(client, group_id, request, version=7)).topics
        for each in topic.partitions
        if each.committed_offset >= 0
    }


async def _describe_consumer_group(client: Client, group_id: str) -> Group | None:
    request = ConsumerGroupDescribeRequest([group_id])
    try:
        found = await ask_coordinator(client, group_id, request, lambda r: r.groups[0])
    except KafkaError as error:
        if error.code in (ErrorCode.GROUP_ID_NOT_FOUND, ErrorCode.UNSUPPORTED_VERSION):
            return None
        raise
    members = [_member(each) for each in found.members]
    for member, each in zip(members, found.members, strict=True):
        member.partitions = {t.topic_name: t.partitions for t in each.assignment.topic_partitions}
        member.subscription = each.subscribed_topic_names
    return Group(group_id, "consumer", found.group_state, None, members, [])


async def _describe_classic_group(client: Client, group_id: str) -> Group | None:
    request = DescribeGroupsRequest([group_id])
    found = await ask_coordinator(client, group_id, request, lambda r: r.groups[0], version=5)
    if found.group_state == "Dead":
        return None
    members = [_member(each) for each in found.members]
    for member, each in zip(members, found.members, strict=True):
        with suppress(MalformedMessage):
            if found.protocol_type == CONSUMER:
                topics = read_assignment(each.member_assignment).assigned_partitions
                member.partitions = {topic.topic: topic.partitions for topic in topics}
                member.subscription = read_topic_names(each.member_metadata)
    return Group(group_id, "classic", found.group_state, None, members, [])


def _member(described: Any) -> Member:
    host = described.client_host.removeprefix("/")
    return Member(described.member_id, described.client_id, host, {}, [])
