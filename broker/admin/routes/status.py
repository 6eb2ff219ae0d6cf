"""The broker as a whole."""

import re

from aiohttp import web
from msgspec import Struct

from broker.admin import views
from broker.admin.exchange import API, arguments, part, reply
from broker.admin.guards import GUARDS
from broker.cleanup.cleanup import Cleanup
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.service import Metadata
from broker.metadata.topics import SCHEMAS_TOPIC
from broker.network.pool import ConnectionPool
from broker.replicas.manager import Partitions
from broker.replicas.volume import Volume
from broker.runtime.health import Health
from broker.runtime.traffic import Traffic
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
    settings = image.config.settings
    return reply(
        {
            "version": __version__,
            "node_id": identity.node_id,
            "cluster_id": identity.cluster_id,
            "now_ms": part(request, Clock).now_ms(),
            "testing": settings.cordwood_testing,
            "brokers": [
                {"node_id": node_id, "rack": member.rack, "running": node_id in image.brokers}
                for node_id, member in sorted(image.members.items())
            ],
            "directories": [_directory(each) for each in part(request, Partitions).volumes],
            "schemas": bool(settings.cordwood_registry_listener) or SCHEMAS_TOPIC in image.topics,
            "bucket": bool(settings.cordwood_bucket_url),
            "traffic": _traffic(request),
            "unwell": part(request, Health).reasons(),
            "cleanup": part(request, Cleanup).statistics(),
        }
    )


def _directory(volume: Volume) -> views.View:
    path, (total, free) = volume.directory.path, volume.space()
    return {"path": path, "total_bytes": total, "free_bytes": free, "full": volume.full}


def _traffic(request: web.Request) -> views.View:
    apis = [
        {
            "api": key.kafka_name,
            "requests": sum(each.seconds.counts),
            "request_bytes": each.bytes_in,
            "response_bytes": each.bytes_out,
        }
        for key, each in sorted(part(request, Traffic).items())
    ]
    return {"connections": len(part(request, ConnectionPool)), "apis": apis}
