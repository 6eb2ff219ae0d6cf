"""The broker as a whole."""

from aiohttp import web

from broker.admin.exchange import API, part, reply
from broker.admin.guards import GUARDS
from broker.cleanup.cleanup import Cleanup
from broker.damage.health import Reason, all_reasons
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.service import Metadata
from broker.replicas.manager import Partitions
from broker.security.status import SecurityStatus
from cordwood import __version__
from storage.clock import Clock

routes = web.RouteTableDef()


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    if "strict" in request.query and (found := _unwell(request)):
        # Anyone may ask here, but topics and paths are told only to those who may use the API.
        is_trusted = request.app[GUARDS].may_read(request)
        lines = dict.fromkeys(each.text if is_trusted else each.kind for each in found)
        return web.Response(status=503, text="".join(f"{line}\n" for line in lines))
    return web.Response(text="ok\n")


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
            "unwell": _unwell(request),
            "cleanup": part(request, Cleanup).statistics(),
        }
    )


def _unwell(request: web.Request) -> list[Reason]:
    return all_reasons(part(request, Partitions), part(request, SecurityStatus))
