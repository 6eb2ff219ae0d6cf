"""The cluster's share groups, with what they have yet to do, and redriving their dead letters."""

import asyncio
from typing import Annotated

import structlog
from aiohttp import web
from msgspec import Meta, Struct

from broker.admin.exchange import API, Nothing, Refusal, arguments, part, reply
from broker.admin.queues.overview import Queues
from broker.admin.queues.redrive import Redrive
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.share.coordinator import ShareCoordinator
from broker.metadata.service import Metadata
from broker.requests.any_broker import AnyBroker

log = structlog.get_logger()
routes = web.RouteTableDef()

REDRIVING = web.AppKey("redriving", asyncio.Lock)


class Limit(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1)] | None = None


def attach(app: web.Application) -> None:
    app[REDRIVING] = asyncio.Lock()


@routes.get(f"{API}/queues")
async def list_queues(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    queues, complete = await _queues(request).of_brokers(part(request, Metadata).image.brokers)
    return reply({"queues": queues, "complete": complete})


@routes.get(rf"{API}/queues/{{group:[\s\S]+}}")
async def describe(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    return reply(await _queues(request).describe(request.match_info["group"]))


@routes.post(rf"{API}/queues/{{group:[\s\S]+}}/redrive")
async def redrive(request: web.Request) -> web.Response:
    limit = (await arguments(request, Limit)).limit
    queue = await _queues(request).describe(request.match_info["group"])
    if queue.dead_letter_topic is None:
        raise Refusal("The group has no errors.deadletterqueue.topic.name.")
    if not (letters := part(request, Metadata).image.topics.get(queue.dead_letter_topic)):
        raise Refusal(f"The dead-letter topic {queue.dead_letter_topic} does not exist.")
    topics = {each.topic for each in queue.partitions}
    job = Redrive(part(request, AnyBroker), part(request, ShareCoordinator), queue.id, topics)
    async with request.app[REDRIVING]:
        report = await job.run(letters, limit)
    log.info("dead letters sent back", group=queue.id, sent=report.sent, skipped=report.skipped)
    return reply(report)


def _queues(request: web.Request) -> Queues:
    return Queues(part(request, AnyBroker), part(request, GroupCoordinator))
