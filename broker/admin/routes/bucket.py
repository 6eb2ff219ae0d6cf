"""The state of the backup. This is loaded only if `cordwood.bucket.url` is set."""

from aiohttp import web

from broker.admin.exchange import API, part, reply
from broker.bucket.status import BucketStatus

routes = web.RouteTableDef()


@routes.get(f"{API}/bucket")
async def bucket(request: web.Request) -> web.Response:
    return reply(part(request, BucketStatus).view())
