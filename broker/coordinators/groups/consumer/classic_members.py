"""Members that speak the classic protocol in a consumer group.

Their generation is their member epoch, none of them leads, and a "rebalance" tells one to come
and fetch its next assignment.
"""

from broker.coordinators.groups.classic import join as classic
from broker.coordinators.groups.classic.group import Waiter
from broker.coordinators.groups.consumer import departure, migration, sessions
from broker.coordinators.groups.consumer.group import ConsumerGroup, Member, Progress
from broker.coordinators.groups.consumer.pending import PendingGroup
from broker.coordinators.groups.consumer.reconciliation import waits_for_others
from broker.coordinators.groups.embedded import CONSUMER, read_subscription
from broker.coordinators.groups.records import ProfileValue
from broker.coordinators.groups.table import Caller, Step
from broker.coordinators.groups.timers import Timeout
from protocol.errors import ErrorCode, KafkaError, MalformedMessage
from protocol.messages.heartbeat import HeartbeatRequest
from protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse
from protocol.messages.leave_group import MemberIdentity
from protocol.messages.sync_group import SyncGroupRequest, SyncGroupResponse
from protocol.uuids import uuid_to_text


def join(
    step: Step, group: ConsumerGroup, request: JoinGroupRequest, caller: Caller, waiter: Waiter
) -> None:
    pending = PendingGroup(step, group)
    pending.check_room(request.member_id, request.group_instance_id)
    if migration.policy(step) == "disabled" or not _shares_a_protocol(group, request):
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    member_id = request.member_id or uuid_to_text(step.table.new_uuid())
    if classic.must_ask_for_id(request, caller):
        code = ErrorCode.MEMBER_ID_REQUIRED
        step.answer(waiter, JoinGroupResponse(error_code=code, member_id=member_id))
        return
    try:
        subscription = read_subscription(request.protocols[0].metadata)
    except MalformedMessage:
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL) from None

    before = _joining_member(pending, request, member_id)
    profile = ProfileValue(
        request.group_instance_id or before.profile.instance_id,
        subscription.rack_id or before.profile.rack_id,
        caller.client_id,
        caller.client_host,
        sorted(set(subscription.topics)),
        rebalance_timeout_ms=request.rebalance_timeout_ms,
        assignor=before.profile.assignor,
        classic=migration.classic_profile(
            request.session_timeout_ms, classic.protocols_of(request)
        ),
    )
    member = pending.set_profile(before, profile)
    previous = None if request.member_id else group.static_member(request.group_instance_id)
    if previous and not previous.is_classic and migration.may_downgrade(pending):
        settled = (
            pending.group.topics_of(member) == group.topics_of(previous) and group.is_at_rest()
        )
        classic.join(step, migration.downgrade(pending, settled=settled), request, caller, waiter)
        return

    owned = migration.partitions_in(subscription.owned_partitions, step.table.image())
    member = pending.advance(member, owned)
    pending.save()
    sessions.stop(step, group.id, member.id)
    sessions.renew(step, group.id, member)
    sessions.expect(step, Timeout.MEMBER_SYNC, group.id, member)
    response = JoinGroupResponse(
        generation_id=member.holding.epoch,
        protocol_type=CONSUMER,
        protocol_name=request.protocols[0].name,
        member_id=member.id,
    )
    step.answer(waiter, response)


def sync(step: Step, group: ConsumerGroup, request: SyncGroupRequest) -> SyncGroupResponse:
    member = _recognise(group, request)
    agreed_name = request.protocol_name in (None, member.protocols[0].name)
    if request.protocol_type not in (None, CONSUMER) or not agreed_name:
        raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    holding = member.holding
    # A member that has partitions to give up needs this answer to learn which.
    if holding.epoch < group.target_epoch and holding.progress != Progress.REVOKING:
        sessions.expect(step, Timeout.MEMBER_JOIN, group.id, member)
        raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
    sessions.stop(step, group.id, member.id, Timeout.MEMBER_SYNC)
    sessions.renew(step, group.id, member)
    return SyncGroupResponse(
        protocol_type=request.protocol_type,
        protocol_name=request.protocol_name,
        assignment=migration.assignment_for(member, holding.assigned, step.table.image()),
    )


def heartbeat(step: Step, group: ConsumerGroup, request: HeartbeatRequest) -> ErrorCode:
    member = _recognise(group, request)
    sessions.renew(step, group.id, member)
    progress = member.holding.progress
    can_go_on = progress == Progress.WAITING and not waits_for_others(group, member)
    # Its join computes the targets if need be: there may be nobody else to set that off.
    if member.holding.epoch < group.epoch or progress == Progress.REVOKING or can_go_on:
        sessions.expect(step, Timeout.MEMBER_JOIN, group.id, member)
        return ErrorCode.REBALANCE_IN_PROGRESS
    return ErrorCode.NONE


def leave(step: Step, group: ConsumerGroup, leavers: list[MemberIdentity]) -> list[ErrorCode]:
    """Operators remove members of either protocol this way."""
    codes, leaving = [], set()
    for leaver in leavers:
        instance_id = leaver.group_instance_id
        member_id = leaver.member_id or group.instances.get(instance_id or "", "")
        try:
            leaving.add(group.identify(member_id, instance_id).id)
            codes.append(ErrorCode.NONE)
        except KafkaError as error:
            codes.append(error.code)
    if leaving:
        departure.remove(step, group, sorted(leaving))
    return codes


def _shares_a_protocol(group: ConsumerGroup, request: JoinGroupRequest) -> bool:
    """The classic members must be able to agree on one if the group turns classic."""
    shared = {protocol.name for protocol in request.protocols}
    for member in group.members.values():
        if member.is_classic:
            shared &= {protocol.name for protocol in member.protocols}
    return request.protocol_type == CONSUMER and bool(shared)


def _joining_member(pending: PendingGroup, request: JoinGroupRequest, member_id: str) -> Member:
    instance_id = request.group_instance_id
    if instance_id is not None and request.member_id:
        return pending.group.identify(member_id, instance_id)
    if previous := pending.group.static_member(instance_id):
        return pending.replace(previous, member_id)
    return pending.group.members.get(member_id) or Member(member_id)


def _recognise(group: ConsumerGroup, request: HeartbeatRequest | SyncGroupRequest) -> Member:
    member = group.identify(request.member_id, request.group_instance_id)
    if not member.is_classic:
        raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
    if request.generation_id != member.holding.epoch:
        raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
    return member
