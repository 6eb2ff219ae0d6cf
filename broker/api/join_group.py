"""JoinGroup: a classic member enters its group's next generation, and waits for the others."""

from broker.coordinators.groups import membership
from broker.coordinators.groups.table import Caller
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse

NULL_PROTOCOL_SINCE = 7


async def handle(request: JoinGroupRequest, call: Call) -> JoinGroupResponse:
    if call.version == 0:  # it has one timeout for both purposes
        request.rebalance_timeout_ms = request.session_timeout_ms
    caller = Caller(call.client_id, call.session.peer_host, call.version)
    try:
        call.require(Operation.READ, Resource.GROUP, request.group_id)
        response: JoinGroupResponse = await call.parts.groups.park(
            request.group_id, lambda step, waiter: membership.join(step, request, caller, waiter)
        )
    except KafkaError as error:
        response = JoinGroupResponse(error_code=error.code)
    if not response.protocol_name:
        response.protocol_name = None if call.version >= NULL_PROTOCOL_SINCE else ""
    return response
