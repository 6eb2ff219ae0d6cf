"""Asking about cleanup, and steering it."""

from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web
from msgspec import Struct

from broker.admin import views
from broker.admin.exchange import (
    API,
    Keyed,
    Nothing,
    Refusal,
    Scalar,
    arguments,
    part,
    reply,
    setting_texts,
    topic_of,
)
from broker.admin.progress import reply_with_progress
from broker.cleanup.cleanup import Cleanup
from broker.cleanup.explain.explanation import Explanation
from broker.cleanup.outcomes import Progress, Report
from broker.damage.health import reasons
from broker.metadata.brokers import BrokerIdentity
from broker.replicas.manager import Partitions
from storage.clock import Clock

routes = web.RouteTableDef()


class Scope(Struct, forbid_unknown_fields=True):
    partition: int | None = None


class Question(Keyed):
    partition: int | None = None
    what_if: dict[str, Scalar] = msgspec.field(default_factory=dict)


@routes.get(f"{API}/topics/{{topic}}/explain")
@routes.post(f"{API}/topics/{{topic}}/explain")
async def explain(request: web.Request) -> web.Response:
    asked = await arguments(request, Question)
    cleanup, replicas, topic = part(request, Cleanup), part(request, Partitions), topic_of(request)
    key, what_if = asked.key_bytes(), setting_texts(asked.what_if)
    elsewhere = views.elsewhere(replicas, topic, asked.partition)
    damage = [
        each
        for each in reasons(replicas)
        if each.topic == topic.name and asked.partition in (None, each.partition)
    ]
    unwell = {each.partition for each in damage}
    elsewhere = [each for each in elsewhere if each["partition"] not in unwell]
    is_open = any(asked.partition in (None, each.index) for each in replicas.of_topic(topic.name))
    if not is_open and (elsewhere or damage):
        explanation = Explanation(
            topic=topic.name,
            now_ms=part(request, Clock).now_ms(),
            paused=cleanup.paused,
            what_if=what_if,
            settings=[],
            would_free_bytes=0,
            partitions=[],
        )
    else:
        explanation = await cleanup.explain(topic.name, asked.partition, key, what_if)
    partitions = [
        msgspec.structs.asdict(each) | views.replication(replicas, topic, each.partition)
        for each in explanation.partitions
    ]
    added = {"partitions": partitions, "node_id": replicas.node_id, "elsewhere": elsewhere}
    return reply(msgspec.structs.asdict(explanation) | added | {"damage": damage})


@routes.post(f"{API}/topics/{{topic}}/{{action:roll|expire|compact}}")
async def steer(request: web.Request) -> web.StreamResponse:
    index, action = (await arguments(request, Scope)).partition, request.match_info["action"]
    cleanup, replicas, topic = part(request, Cleanup), part(request, Partitions), topic_of(request)
    elsewhere = views.elsewhere(replicas, topic, index)

    async def work(progress: Progress | None) -> Report:
        if len(elsewhere) == (len(topic.partitions) if index is None else 1):
            return Report(
                topic=topic.name, action=action, freed_bytes=0, records_removed=0, partitions=[]
            )
        if action == "roll":
            return await cleanup.roll(topic.name, index)
        act = cleanup.expire if action == "expire" else cleanup.compact
        return await act(topic.name, index, progress)

    return await _carry_out(request, work, elsewhere)


@routes.post(f"{API}/cleanup/{{action:pause|resume}}")
async def pause_or_resume(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    cleanup = part(request, Cleanup)
    await (cleanup.pause() if request.match_info["action"] == "pause" else cleanup.resume())
    return reply({"paused": cleanup.paused})


@routes.post(f"{API}/topics/{{topic}}/erase")
async def erase(request: web.Request) -> web.StreamResponse:
    key = (await arguments(request, Keyed)).key_bytes()
    cleanup, replicas, topic = part(request, Cleanup), part(request, Partitions), topic_of(request)
    if key is None:
        raise Refusal("Give the key to erase, as key or key_base64.")
    return await _carry_out(
        request,
        lambda progress: cleanup.erase(topic.name, key, progress),
        views.elsewhere(replicas, topic, None),
    )


async def _carry_out(
    request: web.Request,
    work: Callable[[Progress | None], Awaitable[Report]],
    elsewhere: list[views.View],
) -> web.StreamResponse:
    async def report(progress: Progress | None) -> views.View:
        added = {"node_id": part(request, BrokerIdentity).node_id, "elsewhere": elsewhere}
        return msgspec.structs.asdict(await work(progress)) | added

    return await reply_with_progress(request, report)
