"""DescribeGroups: the state and the members of classic groups."""

from functools import partial

from broker.coordinators.groups.classic.group import ClassicGroup, Phase
from broker.coordinators.groups.table import Step
from broker.requests.context import Call
from broker.requests.repeated_names import limit_repeats
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_groups import (
    DescribedGroup,
    DescribedGroupMember,
    DescribeGroupsRequest,
    DescribeGroupsResponse,
)

NOT_FOUND_IS_AN_ERROR_SINCE = 6


async def handle(request: DescribeGroupsRequest, call: Call) -> DescribeGroupsResponse:
    limit_repeats(request.groups)
    groups = [await _look_up(group_id, call) async for group_id in in_turns(request.groups)]
    if request.include_authorized_operations:
        async for group in in_turns(groups):
            if not group.error_code:
                group.authorized_operations = call.authorized_operations(
                    Resource.GROUP, group.group_id
                )
    return DescribeGroupsResponse(groups=groups)


async def _look_up(group_id: str, call: Call) -> DescribedGroup:
    try:
        call.require(Operation.DESCRIBE, Resource.GROUP, group_id)
        return await call.parts.groups.run(group_id, partial(_describe, group_id))
    except KafkaError as error:
        if error.code != ErrorCode.GROUP_ID_NOT_FOUND:
            return DescribedGroup(error.code, None, group_id)
        code = error.code if call.version >= NOT_FOUND_IS_AN_ERROR_SINCE else ErrorCode.NONE
        return DescribedGroup(code, error.message, group_id, "Dead")


def _describe(group_id: str, step: Step) -> DescribedGroup:
    group = step.table.find(group_id)
    if not isinstance(group, ClassicGroup):
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is not a classic group.")
    stable = group.state is Phase.STABLE  # at other times the protocol's data is about to change
    members = [
        DescribedGroupMember(
            member.id,
            member.instance_id,
            member.client_id,
            member.client_host,
            group.metadata_of(member) if stable else b"",
            member.assignment,
        )
        for member in group.members.values()
    ]
    return DescribedGroup(
        group_id=group_id,
        group_state=group.state.value,
        protocol_type=group.protocol_type or "",
        protocol_data=(stable and group.protocol) or "",
        members=members,
    )
