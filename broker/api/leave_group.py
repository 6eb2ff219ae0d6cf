"""LeaveGroup: members leave, or an operator removes them."""

from broker.coordinators.groups import membership
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.leave_group import (
    LeaveGroupRequest,
    LeaveGroupResponse,
    MemberIdentity,
    MemberResponse,
)

FIRST_BATCHED_VERSION = 3


async def handle(request: LeaveGroupRequest, call: Call) -> LeaveGroupResponse:
    group_id, is_batch = request.group_id, call.version >= FIRST_BATCHED_VERSION
    leavers = request.members if is_batch else [MemberIdentity(request.member_id)]
    try:
        call.require(Operation.READ, Resource.GROUP, group_id)
        membership.check_group_id(group_id)
        codes = await call.parts.groups.run(
            group_id, lambda step: membership.leave(step, group_id, leavers)
        )
    except KafkaError as error:
        return LeaveGroupResponse(error_code=error.code)
    if not is_batch:
        return LeaveGroupResponse(error_code=codes[0])
    members = [
        MemberResponse(leaver.member_id, leaver.group_instance_id, code)
        for leaver, code in zip(leavers, codes, strict=True)
    ]
    return LeaveGroupResponse(members=members)
