"""SyncGroup, Heartbeat and LeaveGroup in a classic group."""

from broker.coordinators.groups.classic.group import ClassicGroup, ClassicMember, Phase, Waiter
from broker.coordinators.groups.classic.rebalance import (
    evict,
    rebalance,
    release,
    renew_session,
    store,
)
from broker.coordinators.groups.table import Step
from broker.coordinators.groups.timers import Timeout
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.heartbeat import HeartbeatRequest
from protocol.messages.leave_group import MemberIdentity
from protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse


def sync(step: Step, group: ClassicGroup, request: SyncGroupRequest, waiter: Waiter) -> None:
    member = group.identify_in(request.generation_id, request.member_id, request.group_instance_id)
    for claimed, actual in (
        (request.protocol_type, group.protocol_type),
        (request.protocol_name, group.protocol),
    ):
        if claimed is not None and actual is not None and claimed != actual:
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    if group.state is Phase.JOINING:
        raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)

    group.unsynced.discard(member.id)
    if not group.unsynced:
        step.table.timers.cancel((Timeout.SYNC_PHASE, group.id, ""))
    if group.state is Phase.STABLE:
        step.answer(waiter, _synced(group, member))
        return
    release(step, group, member.id, ErrorCode.REBALANCE_IN_PROGRESS)
    group.syncing[member.id] = waiter
    if member.id == group.leader:
        _hand_out(step, group, {each.member_id: each.assignment for each in request.assignments})


def heartbeat(step: Step, group: ClassicGroup, request: HeartbeatRequest) -> ErrorCode:
    member = group.identify_in(request.generation_id, request.member_id, request.group_instance_id)
    renew_session(step, group, member)
    return ErrorCode.REBALANCE_IN_PROGRESS if group.state is Phase.JOINING else ErrorCode.NONE


def leave(step: Step, group: ClassicGroup, leavers: list[MemberIdentity]) -> list[ErrorCode]:
    codes = [_remove(step, group, leaver) for leaver in leavers]
    if ErrorCode.NONE in codes and group.state is not Phase.EMPTY:
        rebalance(step, group)
    return codes


def _hand_out(step: Step, group: ClassicGroup, assignments: dict[str, bytes]) -> None:
    for member in group.members.values():
        member.assignment = assignments.get(member.id, b"")
        if waiter := group.syncing.pop(member.id, None):
            step.answer(waiter, _synced(group, member))
            renew_session(step, group, member)
    group.enter(Phase.STABLE, step.now.wall_ms)
    store(step, group)


def _synced(group: ClassicGroup, member: ClassicMember) -> SyncGroupResponse:
    return SyncGroupResponse(
        protocol_type=group.protocol_type,
        protocol_name=group.protocol,
        assignment=member.assignment,
    )


def _remove(step: Step, group: ClassicGroup, leaver: MemberIdentity) -> ErrorCode:
    member_id, instance_id = leaver.member_id, leaver.group_instance_id
    if member_id in group.invited:
        group.invited.remove(member_id)
        step.table.timers.cancel((Timeout.CLASSIC_SESSION, group.id, member_id))
        return ErrorCode.NONE
    if not member_id and instance_id is not None:  # an operator names only the instance
        member_id = group.instances.get(instance_id, "")
    try:
        evict(step, group, group.identify(member_id, instance_id))
    except KafkaError as error:
        return error.code
    return ErrorCode.NONE
