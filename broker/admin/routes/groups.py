"""Groups with their lag: those that this broker coordinates, or the whole cluster's."""

from functools import partial
from operator import attrgetter

from aiohttp import web
from msgspec import Raw, Struct, json

from broker.admin import views
from broker.admin.coordinators import Named, find_group, from_each, groups_of
from broker.admin.exchange import API, arguments, part, reply
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.groups.lag import add_lag, add_uncommitted
from broker.coordinators.groups.overview import GroupOverview
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.service import Metadata
from broker.metadata.topics import OFFSETS_TOPIC
from broker.replicas.ends import Ends
from broker.runtime.turns import in_turns
from protocol.errors import ErrorCode, KafkaError
from storage.clock import Clock

routes = web.RouteTableDef()


class Filter(Struct, forbid_unknown_fields=True):
    topic: str | None = None
    cluster: bool = False


@routes.get(f"{API}/groups")
async def list_groups(request: web.Request) -> web.Response:
    asked = await arguments(request, Filter)
    if asked.cluster:
        found, complete = await from_each(request, OFFSETS_TOPIC, partial(groups_of, request))
        found = sorted({each.id: each for each in found}.values(), key=attrgetter("id"))
    else:
        found, complete = await part(request, GroupCoordinator).overview(), _is_only_broker(request)
    groups = [
        group
        async for group in in_turns(found)
        if asked.topic is None or any(each.topic == asked.topic for each in group.offsets)
    ]
    await _add_lag(request, groups)
    encoded = [Raw(json.encode(views.group(each))) async for each in in_turns(groups)]
    return reply({"groups": encoded, "complete": complete})


@routes.get(f"{API}/group")
async def describe_anywhere(request: web.Request) -> web.Response:
    group, _ = await find_group(request, (await arguments(request, Named)).id)
    await _add_lag(request, [group])
    return reply(views.group(group))


@routes.get(rf"{API}/groups/{{group:[\s\S]+}}")
async def describe(request: web.Request) -> web.Response:
    wanted = request.match_info["group"]
    if groups := await part(request, GroupCoordinator).overview(wanted):
        await _add_lag(request, groups)
        return reply(views.group(groups[0]))
    message = f"There is no group {wanted[:255]!r}"
    if not _is_only_broker(request):
        node_id = part(request, BrokerIdentity).node_id
        message += f" on broker {node_id}; another broker may coordinate it"
    raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"{message}.")


async def _add_lag(request: web.Request, groups: list[GroupOverview]) -> None:
    await add_uncommitted(groups, part(request, Metadata).image)
    await add_lag(groups, part(request, Ends), part(request, Clock))


def _is_only_broker(request: web.Request) -> bool:
    return len(part(request, Metadata).image.members) == 1
