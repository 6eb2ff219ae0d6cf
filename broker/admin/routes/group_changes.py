"""Moving a group's offsets, and deleting it, through any broker."""

from typing import Literal

import structlog
from aiohttp import web
from msgspec import Struct

from broker.admin.coordinators import Named, find_group
from broker.admin.exchange import (
    API,
    Natural,
    Refusal,
    arguments,
    check_partition,
    part,
    reply,
    topic_of,
)
from broker.admin.records.fetching import EARLIEST, LATEST, offsets_at
from broker.coordinators.groups.overview import GroupOverview
from broker.coordinators.groups.positions import plan_reset
from broker.requests.any_broker import AnyBroker
from protocol.errors import ErrorCode, KafkaError, raise_if
from protocol.messages.delete_groups import DeleteGroupsRequest, DeleteGroupsResponse
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
    OffsetCommitResponse,
)
from protocol.topic_partition import by_topic

log = structlog.get_logger()
routes = web.RouteTableDef()

Offsets = dict[tuple[str, int], int]  # by topic and partition


class Position(Struct, forbid_unknown_fields=True):
    topic: str
    partition: int
    offset: Natural


class Reset(Named):
    topic: str | None = None
    partition: int | None = None
    to: Literal["earliest", "latest"] | None = None
    time: Natural | None = None
    offset: Natural | None = None
    shift: int | None = None
    offsets: list[Position] | None = None
    dry_run: bool = False


@routes.delete(f"{API}/group")
async def delete(request: web.Request) -> web.Response:
    group, node_id = await find_group(request, (await arguments(request, Named)).id)
    _require_empty(group)
    deletion = DeleteGroupsRequest([group.id])
    answer = await part(request, AnyBroker).ask(node_id, deletion, DeleteGroupsResponse)
    raise_if(answer.results[0].error_code)
    log.info("group deleted", group=group.id[:255], by="HTTP")
    return reply({"deleted": group.id})


@routes.post(f"{API}/group/reset")
async def reset(request: web.Request) -> web.Response:
    asked = await arguments(request, Reset)
    if [asked.to, asked.time, asked.offset, asked.shift, asked.offsets].count(None) != 4:
        raise Refusal("Give one of to, time, offset, shift and offsets.")
    group, node_id = await find_group(request, asked.id)
    old = {(each.topic, each.partition): each.offset for each in group.offsets if each.offset >= 0}
    places = _places(request, asked, old)
    starts, ends = [await _offsets_at(request, places, time) for time in (EARLIEST, LATEST)]
    if asked.offsets is not None:
        wanted = {(each.topic, each.partition): each.offset for each in asked.offsets}
    elif asked.time is not None:
        found = await _offsets_at(request, places, asked.time)
        wanted = {place: ends[place] if found[place] < 0 else found[place] for place in places}
    elif asked.shift is not None:
        wanted = {place: old[place] + asked.shift for place in places if place in old}
    elif asked.offset is not None:
        wanted = dict.fromkeys(places, asked.offset)
    else:
        wanted = starts if asked.to == "earliest" else ends
    new = plan_reset(dict(sorted(wanted.items())), starts, ends)
    if not new:
        raise Refusal("The group has no offset there to move.")
    if not asked.dry_run:
        _require_empty(group)
        await _commit(request, node_id, group.id, new)
        log.info("offsets reset", group=group.id[:255], partitions=len(new), by="HTTP")
    moves = [
        {"topic": topic, "partition": index, "previous": old.get((topic, index)), "offset": offset}
        for (topic, index), offset in new.items()
    ]
    return reply({"dry_run": asked.dry_run, "offsets": moves})


def _places(request: web.Request, asked: Reset, old: Offsets) -> list[tuple[str, int]]:
    if asked.offsets is not None:
        if (asked.topic, asked.partition) != (None, None):
            raise Refusal("With offsets, give no topic or partition.")
        return list({(each.topic, each.partition) for each in asked.offsets})
    if asked.topic is None:
        if asked.partition is not None:
            raise Refusal("A partition needs a topic.")
        return list(old)
    if asked.partition is not None:
        return [(asked.topic, asked.partition)]
    return [(asked.topic, index) for index in range(len(topic_of(request, asked.topic).partitions))]


async def _offsets_at(request: web.Request, places: list[tuple[str, int]], time: int) -> Offsets:
    for name, index in places:
        check_partition(topic_of(request, name), index)
    offsets = {}
    for name, indexes in by_topic(places).items():
        found = await offsets_at(part(request, AnyBroker), topic_of(request, name), indexes, time)
        for index, offset in found.items():
            if isinstance(offset, KafkaError):
                raise KafkaError(offset.code, f"{name}-{index} cannot be read: {offset.code.name}.")
            offsets[name, index] = offset
    return offsets


async def _commit(request: web.Request, node_id: int, group_id: str, offsets: Offsets) -> None:
    topics = [
        OffsetCommitRequestTopic(
            name, [OffsetCommitRequestPartition(index, offsets[name, index]) for index in indexes]
        )
        for name, indexes in by_topic(offsets).items()
    ]
    commit = OffsetCommitRequest(group_id, topics=topics)
    for topic in (await part(request, AnyBroker).ask(node_id, commit, OffsetCommitResponse)).topics:
        for each in topic.partitions:
            raise_if(each.error_code)


def _require_empty(group: GroupOverview) -> None:
    if group.members:
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP, "The group has members. Stop them first.")
