"""The cluster's replicas and open transactions."""

from collections import Counter
from functools import partial

from aiohttp import web

from broker.admin import views
from broker.admin.coordinators import from_each
from broker.admin.exchange import API, Nothing, arguments, part, reply
from broker.metadata.service import Metadata
from broker.metadata.topics import NO_LEADER, TRANSACTIONS_TOPIC
from broker.replicas.manager import Partitions
from broker.requests.any_broker import AnyBroker
from broker.runtime.turns import in_turns
from protocol.errors import raise_if
from protocol.messages.describe_transactions import (
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
)
from protocol.messages.list_transactions import ListTransactionsRequest, ListTransactionsResponse

routes = web.RouteTableDef()

OPEN_STATES = ["Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"]


@routes.get(f"{API}/replicas")
async def replicas(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    image, partitions = part(request, Metadata).image, part(request, Partitions)
    leads, held, behind, short = Counter[int](), Counter[int](), Counter[int](), []
    async for topic in in_turns(sorted(image.topics.values(), key=lambda each: each.name)):
        async for index, state in in_turns(enumerate(topic.partitions)):
            leads[state.leader] += 1
            held.update(state.replicas)
            behind.update(lacking := set(state.replicas) - set(state.in_sync))
            if lacking or state.leader == NO_LEADER:
                place = {"topic": topic.name, "partition": index}
                short.append(place | views.replication(partitions, topic, index))
    brokers = [
        {"node_id": each, "leads": leads[each], "replicas": held[each], "out_of_sync": behind[each]}
        for each in sorted(image.members)
    ]
    return reply({"brokers": brokers, "under_replicated": short})


@routes.get(f"{API}/transactions")
async def transactions(request: web.Request) -> web.Response:
    await arguments(request, Nothing)
    ask = partial(_open_transactions, part(request, AnyBroker))
    found, complete = await from_each(request, TRANSACTIONS_TOPIC, ask)
    found.sort(key=lambda each: each["started_ms"])
    return reply({"transactions": found, "complete": complete})


async def _open_transactions(brokers: AnyBroker, node_id: int) -> list[views.View]:
    listing = ListTransactionsRequest(OPEN_STATES)
    listed = await brokers.ask(node_id, listing, ListTransactionsResponse)
    raise_if(listed.error_code)
    question = DescribeTransactionsRequest([e.transactional_id for e in listed.transaction_states])
    described = await brokers.ask(node_id, question, DescribeTransactionsResponse)
    return [
        {
            "id": each.transactional_id,
            "state": each.transaction_state,
            "producer_id": each.producer_id,
            "started_ms": each.transaction_start_time_ms,
            "timeout_ms": each.transaction_timeout_ms,
            "partitions": {topic.topic: topic.partitions for topic in each.topics},
        }
        for each in described.transaction_states
        if each.transaction_state in OPEN_STATES
    ]
