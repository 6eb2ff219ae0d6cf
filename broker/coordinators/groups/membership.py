"""The classic protocol's requests, which can arrive in a group of either kind."""

from broker.coordinators.groups.classic import join as classic_join
from broker.coordinators.groups.classic import membership as classic
from broker.coordinators.groups.classic.group import ClassicGroup, Waiter
from broker.coordinators.groups.classic.rebalance import store
from broker.coordinators.groups.consumer import classic_members
from broker.coordinators.groups.consumer.group import ConsumerGroup
from broker.coordinators.groups.table import Caller, Group, Step
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.heartbeat import HeartbeatRequest
from protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from protocol.messages.leave_group import MemberIdentity
from protocol.messages.sync_group import SyncGroupRequest


def check_group_id(group_id: str) -> None:
    if not group_id:
        raise KafkaError(ErrorCode.INVALID_GROUP_ID)


def join(step: Step, request: JoinGroupRequest, caller: Caller, waiter: Waiter) -> None:
    group = step.table.groups.get(request.group_id)
    if code := _refusal(step, group, request):
        step.answer(waiter, JoinGroupResponse(error_code=code, member_id=request.member_id))
    elif isinstance(group, ConsumerGroup) and group.members:
        classic_members.join(step, group, request, caller, waiter)
    else:
        if not isinstance(group, ClassicGroup):
            step.changes += group.tombstones() if group else ()
            group = ClassicGroup(request.group_id, step.now.wall_ms)
            step.install(group)
            store(step, group)
        classic_join.join(step, group, request, caller, waiter)


def sync(step: Step, request: SyncGroupRequest, waiter: Waiter) -> None:
    group = _joined_group(step, request.group_id)
    if isinstance(group, ClassicGroup):
        classic.sync(step, group, request, waiter)
    else:
        step.answer(waiter, classic_members.sync(step, group, request))


def heartbeat(step: Step, request: HeartbeatRequest) -> ErrorCode:
    group = _joined_group(step, request.group_id)
    if isinstance(group, ClassicGroup):
        return classic.heartbeat(step, group, request)
    return classic_members.heartbeat(step, group, request)


def leave(step: Step, group_id: str, leavers: list[MemberIdentity]) -> list[ErrorCode]:
    group = step.table.groups.get(group_id)
    if group is None:
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(leavers)
    if isinstance(group, ClassicGroup):
        return classic.leave(step, group, leavers)
    return classic_members.leave(step, group, leavers)


def _refusal(step: Step, group: Group | None, request: JoinGroupRequest) -> ErrorCode:
    settings = step.table.settings
    shortest, longest = settings.group_min_session_timeout_ms, settings.group_max_session_timeout_ms
    if not request.group_id:
        return ErrorCode.INVALID_GROUP_ID
    if not shortest <= request.session_timeout_ms <= longest:
        return ErrorCode.INVALID_SESSION_TIMEOUT
    if request.group_id in step.table.share_groups:
        return ErrorCode.INCONSISTENT_GROUP_PROTOCOL
    if request.member_id and (
        group is None or (isinstance(group, ConsumerGroup) and group.is_empty)
    ):
        return ErrorCode.UNKNOWN_MEMBER_ID
    return ErrorCode.NONE


def _joined_group(step: Step, group_id: str) -> Group:
    check_group_id(group_id)
    if group_id not in step.table.groups:
        raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
    return step.table.groups[group_id]
