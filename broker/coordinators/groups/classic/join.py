"""JoinGroup in a classic group."""

from dataclasses import replace
from uuid import UUID

from broker.coordinators.groups.classic.group import ClassicGroup, ClassicMember, Phase, Waiter
from broker.coordinators.groups.classic.rebalance import (
    evict,
    joined,
    rebalance,
    release,
    renew_session,
    store,
)
from broker.coordinators.groups.table import Caller, Step
from broker.coordinators.groups.timers import Timeout
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.join_group import JoinGroupRequest, JoinGroupResponse

_ASKS_FOR_ID_SINCE = 4
_SKIPS_ASSIGNMENT_SINCE = 9
# A newcomer that gave up on its parked request must not stay for as long as the phase lasts.
_NEW_MEMBER_TIMEOUT_MS = 5 * 60 * 1000
# An id is this much of the client's name and a UUID, and has to fit a string on the wire.
_MAX_ID_PREFIX = 8000


def must_ask_for_id(request: JoinGroupRequest, caller: Caller) -> bool:
    """Otherwise each retry of a first join would leave another member behind."""
    return (
        caller.version >= _ASKS_FOR_ID_SINCE
        and not request.member_id
        and request.group_instance_id is None
    )


def protocols_of(request: JoinGroupRequest) -> dict[str, bytes]:
    protocols: dict[str, bytes] = {}
    for protocol in request.protocols:
        protocols.setdefault(protocol.name, protocol.metadata)
    return protocols


def join(
    step: Step, group: ClassicGroup, request: JoinGroupRequest, caller: Caller, waiter: Waiter
) -> None:
    member_id = request.member_id
    if not _has_room(step, group, member_id):
        group.invited.discard(member_id)
        if member_id in group.members:
            evict(step, group, group.members[member_id])
        step.answer(waiter, JoinGroupResponse(error_code=ErrorCode.GROUP_MAX_SIZE_REACHED))
        return
    try:
        if not group.accepts(request.protocol_type, [each.name for each in request.protocols]):
            raise KafkaError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if not member_id:
            _join_without_id(step, group, request, caller, waiter)
        elif member_id not in group.invited:
            _rejoin(step, group, request, waiter)
        elif request.group_instance_id is None:
            _add_member(step, group, member_id, request, caller, waiter)
        else:
            member_id = ""
            raise KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR)  # as Kafka answers
    except KafkaError as error:
        step.answer(waiter, JoinGroupResponse(error_code=error.code, member_id=member_id))


def _has_room(step: Step, group: ClassicGroup, member_id: str) -> bool:
    # While joining only those who came back count, so that an oversized group shrinks.
    seated = group.joining if group.state is Phase.JOINING else group.members
    return member_id in seated or len(seated) < step.table.settings.group_max_size


def _join_without_id(
    step: Step, group: ClassicGroup, request: JoinGroupRequest, caller: Caller, waiter: Waiter
) -> None:
    instance_id = request.group_instance_id
    prefix = caller.client_id if instance_id is None else instance_id
    member_id = f"{prefix[:_MAX_ID_PREFIX]}-{UUID(bytes=step.table.new_uuid())}"
    if instance_id is not None and instance_id in group.instances:
        previous = group.members[group.instances[instance_id]]
        _take_over(step, group, previous, member_id, request, caller, waiter)
    elif must_ask_for_id(request, caller):
        group.invited.add(member_id)
        step.start((Timeout.CLASSIC_SESSION, group.id, member_id), request.session_timeout_ms)
        code = ErrorCode.MEMBER_ID_REQUIRED
        step.answer(waiter, JoinGroupResponse(error_code=code, member_id=member_id))
    else:
        _add_member(step, group, member_id, request, caller, waiter)


def _add_member(
    step: Step,
    group: ClassicGroup,
    member_id: str,
    request: JoinGroupRequest,
    caller: Caller,
    waiter: Waiter,
) -> None:
    member = ClassicMember(
        member_id,
        request.group_instance_id,
        caller.client_id,
        caller.client_host,
        request.rebalance_timeout_ms,
        request.session_timeout_ms,
        protocols_of(request),
        is_new=True,
    )
    group.protocol_type = request.protocol_type
    group.add(member)
    if group.initial_delay:
        group.initial_delay.member_arrived = True
    step.start((Timeout.CLASSIC_SESSION, group.id, member_id), _NEW_MEMBER_TIMEOUT_MS)
    _park(step, group, member, waiter)


def _rejoin(step: Step, group: ClassicGroup, request: JoinGroupRequest, waiter: Waiter) -> None:
    member = group.identify(request.member_id, request.group_instance_id)
    unchanged = list(member.protocols.items()) == list(protocols_of(request).items())
    # A leader that joins a stable group has seen a reason to assign again, such as a new topic.
    is_follower = group.state is Phase.STABLE and member.id != group.leader
    if unchanged and (is_follower or group.state is Phase.SYNCING):
        step.answer(waiter, joined(group, member.id))
    else:
        _update(group, member, request)
        _park(step, group, member, waiter)


def _take_over(
    step: Step,
    group: ClassicGroup,
    previous: ClassicMember,
    member_id: str,
    request: JoinGroupRequest,
    caller: Caller,
    waiter: Waiter,
) -> None:
    """A static member is back. If it wants the same topics, it inherits its predecessor's work."""
    leader = group.leader
    release(step, group, previous.id, ErrorCode.FENCED_INSTANCE_ID)
    evict(step, group, previous)
    member = replace(previous, id=member_id, is_new=False)
    group.add(member)
    group.leader = member_id if leader == previous.id else leader
    _update(group, member, request)
    renew_session(step, group, member)
    if (
        group.state is not Phase.STABLE
        or group.elect_protocol() != group.protocol
        or group.topics_of(member) != group.topics_of(previous)
    ):
        _park(step, group, member, waiter)
        return

    store(step, group)
    response = joined(group, member_id)
    if caller.version >= _SKIPS_ASSIGNMENT_SINCE:
        response.skip_assignment = member_id == group.leader
    else:
        # An older client would assign if it knew that it leads, and nobody would hear of it.
        response.leader, response.members = leader or "", []
    step.answer(waiter, response)


def _update(group: ClassicGroup, member: ClassicMember, request: JoinGroupRequest) -> None:
    group.set_protocols(member, protocols_of(request))
    member.rebalance_timeout_ms = request.rebalance_timeout_ms
    member.session_timeout_ms = request.session_timeout_ms


def _park(step: Step, group: ClassicGroup, member: ClassicMember, waiter: Waiter) -> None:
    release(step, group, member.id, ErrorCode.REBALANCE_IN_PROGRESS)
    group.joining[member.id] = waiter
    rebalance(step, group)
