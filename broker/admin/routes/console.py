"""The console's files, as they are in `broker/admin/console`."""

from pathlib import Path

from aiohttp import web

from broker.admin.exchange import part
from broker.runtime.workers import Workers

routes = web.RouteTableDef()

FOLDER = Path(__file__).parent.parent / "console"
TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


@routes.get("/")
@routes.get(r"/console/{name:(?:[a-z]{1,30}/)?[a-z]{1,30}\.(?:css|js|svg)}")
async def file(request: web.Request) -> web.Response:
    path = FOLDER / request.match_info.get("name", "index.html")
    try:
        body = await part(request, Workers).run(path.read_bytes)
    except FileNotFoundError:
        raise web.HTTPNotFound from None
    return web.Response(body=body, content_type=TYPES[path.suffix], charset="utf-8")
