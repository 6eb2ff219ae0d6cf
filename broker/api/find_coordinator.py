"""FindCoordinator: the broker in charge of a group or a transactional id."""

from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.find_coordinator import (
    Coordinator,
    FindCoordinatorRequest,
    FindCoordinatorResponse,
)

GROUP, TRANSACTION = 0, 1
FIRST_BATCHED_VERSION = 4


async def handle(request: FindCoordinatorRequest, call: Call) -> FindCoordinatorResponse:
    if call.version >= FIRST_BATCHED_VERSION:
        found = [
            await _find(call, request.key_type, key)
            async for key in in_turns(request.coordinator_keys)
        ]
        return FindCoordinatorResponse(coordinators=found)
    one = await _find(call, request.key_type, request.key)
    return FindCoordinatorResponse(
        0, one.error_code, one.error_message, one.node_id, one.host, one.port
    )


async def _find(call: Call, key_type: int, key: str) -> Coordinator:
    parts = call.parts
    try:
        if key_type == GROUP:
            call.require(Operation.DESCRIBE, Resource.GROUP, key)
            leader = await parts.groups.leader_for(key)
        elif key_type == TRANSACTION:
            call.require(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, key)
            leader = await parts.transactions.leader_for(key)
        else:
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"Key type {key_type} is not supported.")
        address = call.addresses().get(leader)
        if address is None:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
    except KafkaError as error:
        return Coordinator(key, -1, "", -1, error.code, error.message)
    return Coordinator(key, leader, address.host, address.port)
