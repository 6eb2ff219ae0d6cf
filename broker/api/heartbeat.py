"""Heartbeat: a classic member shows that it is alive, and learns of a rebalance."""

from broker.coordinators.groups import membership
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.heartbeat import HeartbeatRequest, HeartbeatResponse


async def handle(request: HeartbeatRequest, call: Call) -> HeartbeatResponse:
    try:
        call.require(Operation.READ, Resource.GROUP, request.group_id)
        code = await call.parts.groups.run(
            request.group_id, lambda step: membership.heartbeat(step, request)
        )
    except KafkaError as error:
        code = error.code
    return HeartbeatResponse(error_code=code)
