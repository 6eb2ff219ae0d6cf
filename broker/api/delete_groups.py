"""DeleteGroups: removes groups that have no members, with their offsets."""

from broker.coordinators.groups.removal import delete_group
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.delete_groups import (
    DeletableGroupResult,
    DeleteGroupsRequest,
    DeleteGroupsResponse,
)


async def handle(request: DeleteGroupsRequest, call: Call) -> DeleteGroupsResponse:
    results = [
        DeletableGroupResult(group_id, await _delete(group_id, call))
        async for group_id in in_turns(dict.fromkeys(request.groups_names))
    ]
    return DeleteGroupsResponse(results=results)


async def _delete(group_id: str, call: Call) -> ErrorCode:
    try:
        call.require(Operation.DELETE, Resource.GROUP, group_id)
        shard = await call.parts.groups.shard_for(group_id)
        if group_id in shard.machine.table.share_groups:
            await call.parts.shares.offsets.delete_group(group_id)
        else:
            await call.parts.groups.run_on(shard, lambda step: delete_group(step, group_id))
    except KafkaError as error:
        return error.code
    return ErrorCode.NONE
