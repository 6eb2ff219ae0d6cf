"""What the caller's token allows, and what Kafka's clients may do: users, ACLs and quotas."""

from collections import defaultdict
from enum import Enum

from aiohttp import web
from msgspec.structs import asdict

from broker.admin.exchange import API, Nothing, arguments, config_of, part, reply
from broker.admin.guards import ACCESS_PATH, GUARDS
from broker.admin.token import ADMIN, ALLOWS
from broker.metadata.quotas import QUOTAS
from broker.metadata.service import Metadata
from broker.runtime.turns import in_turns
from broker.security.tables import ACLS, CREDENTIALS

routes = web.RouteTableDef()


@routes.get(ACCESS_PATH)
async def access(request: web.Request) -> web.Response:
    role = request.app[GUARDS].role_of(request)
    return reply({"token": role, "allows": ALLOWS[role or ADMIN]})


@routes.get(f"{API}/users")
async def users(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    mechanisms = defaultdict[str, list[str]](list)
    for each in part(request, Metadata).image.rows(CREDENTIALS).values():
        mechanisms[each.user].append(each.mechanism)
    listed = [{"name": name, "mechanisms": sorted(mechanisms[name])} for name in sorted(mechanisms)]
    return reply({"users": listed})


@routes.get(f"{API}/acls")
async def acls(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    listed = [
        {name: each.name if isinstance(each, Enum) else each for name, each in asdict(acl).items()}
        async for acl in in_turns(sorted(part(request, Metadata).image.rows(ACLS).values()))
    ]
    enforced = bool(config_of(request).settings.authorizer_class_name)
    return reply({"acls": listed, "enforced": enforced})


@routes.get(f"{API}/quotas")
async def quotas(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    rows = part(request, Metadata).image.rows(QUOTAS)
    return reply({"quotas": [rows[each] for each in sorted(rows)]})
