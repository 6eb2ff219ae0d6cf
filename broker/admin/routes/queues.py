"""The cluster's share groups, with what they have yet to do, and redriving their dead letters."""

import asyncio
from typing import Annotated

import structlog
from aiohttp import web
from msgspec import Meta, Struct

from broker.admin.coordinators import Named
from broker.admin.exchange import API, Nothing, Refusal, arguments, part, reply
from broker.admin.queues.overview import Queues
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.share.coordinator import ShareCoordinator
from broker.metadata.service import Metadata
from broker.requests.any_broker import AnyBroker

log = structlog.get_logger()
routes = web.RouteTableDef()

REDRIVING = web.AppKey("redriving", asyncio.Lock)


class Limit(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1)] | None = None


class NamedLimit(Limit, kw_only=True):
    id: str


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


@routes.get(f"{API}/queue")
async def describe_by_id(request: web.Request) -> web.Response:
    return reply(await _queues(request).describe((await arguments(request, Named)).id))


@routes.post(rf"{API}/queues/{{group:[\s\S]+}}/redrive")
async def redrive(request: web.Request) -> web.Response:
    limit = (await arguments(request, Limit)).limit
    return await _redrive(request, request.match_info["group"], limit)


@routes.post(f"{API}/queue/redrive")
async def redrive_by_id(request: web.Request) -> web.Response:
    asked = await arguments(request, NamedLimit)
    return await _redrive(request, asked.id, asked.limit)


async def _redrive(request: web.Request, group_id: str, limit: int | None) -> web.Response:
    from broker.admin.queues.redrive import Redrive

    queue = await _queues(request).describe(group_id)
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
