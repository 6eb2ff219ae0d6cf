"""What the caller's token allows, so that a page can leave out what would be refused."""

from aiohttp import web

from broker.admin.exchange import reply
from broker.admin.guards import ACCESS_PATH, GUARDS
from broker.admin.token import ADMIN, ALLOWS

routes = web.RouteTableDef()


@routes.get(ACCESS_PATH)
async def access(request: web.Request) -> web.Response:
    role = request.app[GUARDS].role_of(request)
    return reply({"token": role, "allows": ALLOWS[role or ADMIN]})
