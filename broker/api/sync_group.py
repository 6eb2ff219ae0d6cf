"""SyncGroup: a classic member gets its assignment, once the leader has sent it."""

from broker.coordinators.groups import membership
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse

NAMES_PROTOCOL_SINCE = 5


async def handle(request: SyncGroupRequest, call: Call) -> SyncGroupResponse:
    names_protocol = None not in (request.protocol_type, request.protocol_name)
    if call.version >= NAMES_PROTOCOL_SINCE and not names_protocol:
        return SyncGroupResponse(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    try:
        call.require(Operation.READ, Resource.GROUP, request.group_id)
        response: SyncGroupResponse = await call.parts.groups.park(
            request.group_id, lambda step, waiter: membership.sync(step, request, waiter)
        )
    except KafkaError as error:
        response = SyncGroupResponse(error_code=error.code)
    return response
