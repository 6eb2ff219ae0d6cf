"""The broker as a whole."""

import re

from aiohttp import web
from msgspec import Struct

from broker.admin.exchange import API, arguments, part, reply
from broker.admin.guards import GUARDS
from broker.cleanup.cleanup import Cleanup
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.service import Metadata
from broker.replicas.manager import Partitions
from broker.runtime.health import Health
from cordwood import __version__
from storage.clock import Clock

routes = web.RouteTableDef()


class Leniency(Struct, forbid_unknown_fields=True):
    exclude: str = ""  # kinds of reasons, with commas between them


@routes.get("/healthz")
async def alive(_request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz")
async def ready(request: web.Request) -> web.Response:
    await arguments(request, Leniency)
    excluded = re.findall(r"\w+", ",".join(request.query.getall("exclude", ())))
    found = [each for each in part(request, Health).reasons() if each.kind not in excluded]
    if not found:
        return web.Response(text="ok\n")
    # Anyone may ask here, but topics and paths are told only to those who may use the API.
    is_trusted = request.app[GUARDS].may_read(request)
    lines = dict.fromkeys(each.text if is_trusted else each.kind for each in found)
    return web.Response(status=503, text="".join(f"{line}\n" for line in lines))


@routes.get(f"{API}/broker")
async def broker(request: web.Request) -> web.Response:
    identity, image = part(request, BrokerIdentity), part(request, Metadata).image
    return reply(
        {
            "version": __version__,
            "node_id": identity.node_id,
            "cluster_id": identity.cluster_id,
            "now_ms": part(request, Clock).now_ms(),
            "testing": image.config.settings.cordwood_testing,
            "brokers": [
                {"node_id": node_id, "rack": member.rack, "running": node_id in image.brokers}
                for node_id, member in sorted(image.members.items())
            ],
            "directories": [
                {"path": each.directory.path, "free_bytes": each.free_bytes(), "full": each.full}
                for each in part(request, Partitions).volumes
            ],
            "unwell": part(request, Health).reasons(),
            "cleanup": part(request, Cleanup).statistics(),
        }
    )
