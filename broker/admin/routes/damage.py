"""Looking for damage, and accepting a loss."""

from aiohttp import web
from msgspec import Struct

from broker.admin.exchange import (
    API,
    Nothing,
    Refusal,
    arguments,
    check_partition,
    part,
    reply,
    topic_of,
)
from broker.admin.progress import reply_with_progress
from broker.cleanup.outcomes import Progress
from broker.damage.health import reasons
from broker.damage.repairs import Repairs
from broker.damage.scrub import Scrub
from broker.replicas.manager import Partitions
from broker.runtime.workers import Workers
from protocol.topic_partition import TopicPartition

routes = web.RouteTableDef()


class Scope(Struct, forbid_unknown_fields=True):
    partition: int


@routes.post(f"{API}/verify")
async def verify(request: web.Request) -> web.StreamResponse:
    await arguments(request, Nothing)

    async def report(progress: Progress | None) -> dict[str, object]:
        found = await part(request, Scrub).run_now(progress)
        return {
            "partitions": found.partitions,
            "size": found.size,
            "repaired": found.repaired,
            "reasons": reasons(part(request, Partitions)),
        }

    return await reply_with_progress(request, report)


@routes.post(f"{API}/topics/{{topic}}/accept-loss")
async def accept_loss(request: web.Request) -> web.Response:
    index, topic = (await arguments(request, Scope)).partition, topic_of(request)
    partitions = part(request, Partitions)
    check_partition(topic, index)
    if partitions.node_id not in (replicas := topic.partitions[index].replicas):
        holders = ", ".join(map(str, replicas))
        message = f"{topic.name}-{index} has no replica here. Its brokers are: {holders}."
        raise Refusal(message, 409, "NOT_LEADER_OR_FOLLOWER")
    accepted = await part(request, Repairs).accept_loss(TopicPartition(topic.name, index))
    return reply({"accepted": [str(loss) for loss in accepted]})


@routes.post(f"{API}/journal/accept-loss")
async def accept_journal_loss(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    accepted = []
    for volume in part(request, Partitions).volumes:
        if volume.directory.had_damaged_journal:
            await part(request, Workers).sync(volume.directory.accept_damaged_journal)
            accepted.append(f"the journal in {volume.directory.path} was damaged")
    return reply({"accepted": accepted})
