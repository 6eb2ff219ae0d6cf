"""ListGroupOverviews: another broker shows the groups of the whole cluster."""

from msgspec import json

from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.list_group_overviews import (
    ListGroupOverviewsRequest,
    ListGroupOverviewsResponse,
)


async def handle(request: ListGroupOverviewsRequest, call: Call) -> ListGroupOverviewsResponse:
    try:
        call.require(Operation.CLUSTER_ACTION, Resource.CLUSTER)
        groups = await call.parts.groups.overview(request.group_id)
    except KafkaError as error:
        return ListGroupOverviewsResponse(error.code)
    return ListGroupOverviewsResponse(0, [json.encode(each) async for each in in_turns(groups)])
