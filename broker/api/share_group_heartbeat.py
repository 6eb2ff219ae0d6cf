"""ShareGroupHeartbeat: a member of a share group joins, stays or leaves."""

from contextlib import nullcontext

from broker.coordinators.groups.share.heartbeat import (
    JOINING_EPOCH,
    check_member_id,
    check_request,
    heartbeat,
)
from broker.coordinators.groups.table import Caller
from broker.metadata.features import require_share_groups
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.share_group_heartbeat import (
    ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
)


async def handle(request: ShareGroupHeartbeatRequest, call: Call) -> ShareGroupHeartbeatResponse:
    parts, caller = call.parts, Caller(call.client_id, call.session.peer_host, call.version)
    group_id, offsets = request.group_id, parts.shares.offsets
    try:
        require_share_groups(parts.metadata.image)
        call.require(Operation.READ, Resource.GROUP, group_id)
        check_member_id(request.member_id)
        for name in request.subscribed_topic_names or ():
            call.require(Operation.DESCRIBE, Resource.TOPIC, name)
        check_request(request)
        shard = await parts.groups.shard_for(group_id)
        async with (
            offsets.lock(group_id) if request.member_epoch == JOINING_EPOCH else nullcontext()
        ):
            response = await parts.groups.run_on(shard, lambda s: heartbeat(s, request, caller))
        if group := shard.machine.table.share_groups.get(group_id):
            await offsets.initialize(group)
        return response
    except KafkaError as error:
        return ShareGroupHeartbeatResponse(error_code=error.code, error_message=error.message)
