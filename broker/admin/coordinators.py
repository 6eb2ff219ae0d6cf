"""Finds groups and transactions on whichever brokers coordinate them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiohttp import web
from msgspec import Struct, json

from broker.admin.exchange import part
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.groups.overview import GroupOverview
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.service import Metadata
from broker.requests.any_broker import AnyBroker
from broker.runtime.turns import in_turns
from protocol.errors import ErrorCode, KafkaError, raise_if
from protocol.messages.list_group_overviews import (
    ListGroupOverviewsRequest,
    ListGroupOverviewsResponse,
)

T = TypeVar("T")

PATIENCE_SECONDS = 2.0  # a broker that hangs must not hold up what the others have to show


class Named(Struct, forbid_unknown_fields=True):
    id: str  # not in the path, where `.` and `..` would be taken for steps


async def from_each(
    request: web.Request, topic_name: str, ask: Callable[[int], Awaitable[list[T]]]
) -> tuple[list[T], bool]:
    """Asks every leader of a coordinators' topic. Returns what they gave, and whether all did."""
    own = part(request, BrokerIdentity).node_id

    async def attempt(node_id: int) -> list[T] | None:
        try:
            async with asyncio.timeout(None if node_id == own else PATIENCE_SECONDS):
                return await ask(node_id)
        except (KafkaError, TimeoutError):
            return None

    topic = part(request, Metadata).image.topics.get(topic_name)
    leaders = {each.leader for each in topic.partitions} if topic else set()
    answers = await asyncio.gather(*map(attempt, leaders))
    return [each for answer in answers for each in answer or ()], None not in answers


async def groups_of(
    request: web.Request, node_id: int, only: str | None = None
) -> list[GroupOverview]:
    """Those that one broker coordinates. Raises KafkaError."""
    if node_id == part(request, BrokerIdentity).node_id:
        return await part(request, GroupCoordinator).overview(only)
    question = ListGroupOverviewsRequest(only)
    answer = await part(request, AnyBroker).ask(node_id, question, ListGroupOverviewsResponse)
    raise_if(answer.error_code)
    return [json.decode(each, type=GroupOverview) async for each in in_turns(answer.groups)]


async def find_group(request: web.Request, group_id: str) -> tuple[GroupOverview, int]:
    """With its coordinator. Raises KafkaError."""
    coordinator = part(request, GroupCoordinator)
    if coordinator.topic in part(request, Metadata).image.topics:  # or else asking would create it
        node_id = await coordinator.leader_for(group_id)
        if found := await groups_of(request, node_id, group_id):
            return found[0], node_id
    raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {group_id[:255]!r}.")
