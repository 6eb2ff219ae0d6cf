"""The groups that this broker coordinates, with their lag."""

from aiohttp import web
from msgspec import Struct

from broker.admin import views
from broker.admin.exchange import API, arguments, node_of, reply
from protocol.errors import ErrorCode, KafkaError

routes = web.RouteTableDef()


class Filter(Struct, forbid_unknown_fields=True):
    topic: str | None = None


@routes.get(f"{API}/groups")
async def list_groups(request: web.Request) -> web.Response:
    node, topic = node_of(request), (await arguments(request, Filter)).topic
    groups = [
        views.group(node, group)
        for group in await node.groups.overview()
        if topic is None or any(each.topic == topic for each in group.offsets)
    ]
    return reply({"groups": groups, "complete": len(node.metadata.image.members) == 1})


@routes.get(rf"{API}/groups/{{group:[\s\S]+}}")
async def describe(request: web.Request) -> web.Response:
    node, wanted = node_of(request), request.match_info["group"]
    for group in await node.groups.overview():
        if group.id == wanted:
            return reply(views.group(node, group))
    message = f"There is no group {wanted[:255]!r}"
    if len(node.metadata.image.members) > 1:
        message += f" on broker {node.node_id}; another broker may coordinate it"
    raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"{message}.")
