"""The broker as a whole."""

from aiohttp import web

from broker.admin.exchange import API, node_of, reply
from cordwood import __version__

routes = web.RouteTableDef()


@routes.get("/healthz")
async def health(_request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get(f"{API}/broker")
async def broker(request: web.Request) -> web.Response:
    node = node_of(request)
    image = node.metadata.image
    return reply(
        {
            "version": __version__,
            "node_id": node.node_id,
            "cluster_id": node.cluster_id,
            "now_ms": node.clock.now_ms(),
            "testing": node.config.settings.cordwood_testing,
            "brokers": [
                {"node_id": node_id, "rack": member.rack, "running": node_id in image.brokers}
                for node_id, member in sorted(image.members.items())
            ],
            "directories": [
                {"path": each.directory.path, "free_bytes": each.free_bytes(), "full": each.full}
                for each in node.partitions.volumes
            ],
            "cleanup": node.cleanup.statistics(),
        }
    )
