"""Every group in one plain shape, whatever its protocol."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from broker.coordinators.groups.classic.group import ClassicGroup, ClassicMember
from broker.coordinators.groups.consumer.group import Member, by_topic_name
from broker.coordinators.groups.embedded import read_assignment
from broker.coordinators.groups.table import Group, GroupTable
from broker.runtime.turns import in_turns
from protocol.errors import MalformedMessage

Assigned = dict[str, list[int]]  # partitions by topic


class MemberOverview(Struct, frozen=True):
    id: str
    instance_id: str | None
    client_id: str
    host: str
    partitions: Assigned | None  # None if the assignment is not a consumer's


class OffsetOverview(Struct, gc=False):
    topic: str
    partition: int
    offset: int
    metadata: str
    committed_ms: int
    # What only the partition's leader knows. `lag.add_lag` fills these in.
    end_offset: int | None = None
    lag: int | None = None
    lag_ms: int | None = None


class Uncommitted(Struct, gc=False):
    topic: str
    partition: int
    end_offset: int | None = None
    lag: int | None = None  # all that the partition holds
    lag_ms: int | None = None


class GroupOverview(Struct, frozen=True):
    id: str
    type: str  # "classic" or "consumer"
    protocol_type: str
    state: str  # as Kafka names it
    members: list[MemberOverview]
    offsets: list[OffsetOverview]
    uncommitted: list[Uncommitted] = []  # `lag.add_uncommitted` fills this in


async def overview_of(tables: Iterable[GroupTable], only: str | None) -> list[GroupOverview]:
    groups = []
    async for table in in_turns(tables):
        async for group_id in in_turns(list(table.groups) if only is None else [only]):
            if group := table.groups.get(group_id):
                groups.append(await _group(table, group))
    return sorted(groups, key=attrgetter("id"))


async def _group(table: GroupTable, group: Group) -> GroupOverview:
    if isinstance(group, ClassicGroup):
        members = [_classic_member(group, member) for member in group.members.values()]
    else:
        members = [_consumer(table, member) for member in group.members.values()]
    commits, offsets = dict(table.offsets.committed(group.id)), []
    async for place in in_turns(sorted(commits)):
        if not table.is_orphan(place.topic, value := commits[place].read()):
            offsets.append(
                OffsetOverview(*place, value.offset, value.metadata, value.commit_timestamp)
            )
    protocol_type = group.protocol_type or ""
    return GroupOverview(group.id, group.TYPE, protocol_type, str(group.state), members, offsets)


def _classic_member(group: ClassicGroup, member: ClassicMember) -> MemberOverview:
    try:
        topics = read_assignment(member.assignment).assigned_partitions
        partitions = (
            {each.topic: each.partitions for each in topics} if group.has_consumers else None
        )
    except MalformedMessage:
        partitions = None
    host = member.client_host.removeprefix("/")
    return MemberOverview(member.id, member.instance_id, member.client_id, host, partitions)


def _consumer(table: GroupTable, member: Member) -> MemberOverview:
    profile, partitions = member.profile, by_topic_name(member.holding.assigned, table.image())
    host = profile.client_host.removeprefix("/")
    return MemberOverview(member.id, profile.instance_id, profile.client_id, host, partitions)
