"""How a classic group moves through its phases: Empty or Stable, joining, syncing, Stable."""

from broker.coordinators.groups.classic.group import (
    ClassicGroup,
    ClassicMember,
    InitialDelay,
    Phase,
)
from broker.coordinators.groups.records import ClassicGroupKey, change
from broker.coordinators.groups.table import Step
from broker.coordinators.groups.timers import Timeout
from protocol.errors import ErrorCode
from protocol.messages.join_group import JoinGroupResponse, JoinGroupResponseMember
from protocol.messages.sync_group import SyncGroupResponse

# A timer that sets itself again must not spin, whatever timeout the members asked for.
_SHORTEST_WAIT_MS = 100


def renew_session(step: Step, group: ClassicGroup, member: ClassicMember) -> None:
    step.start((Timeout.CLASSIC_SESSION, group.id, member.id), member.session_timeout_ms)


def resume(step: Step, group: ClassicGroup) -> None:
    """Take charge of a group whose members have been talking to somebody else."""
    for member in group.members.values():
        renew_session(step, group, member)
    if len(group.members) > step.table.settings.group_max_size:
        rebalance(step, group)


def store(step: Step, group: ClassicGroup) -> None:
    step.changes.append(change(ClassicGroupKey(group.id), group.to_record()))
    if group.members:
        # Nobody may work in a generation that a restart would forget.
        step.if_unwritten(lambda repair: rebalance(repair, group))


def rebalance(step: Step, group: ClassicGroup) -> None:
    """Start a join phase unless one is under way, and end it if nobody is missing."""
    if group.state is not Phase.JOINING:
        _start_join_phase(step, group)
    elif group.initial_delay is None and _all_joined(group):
        _end_join_phase(step, group)


def evict(step: Step, group: ClassicGroup, member: ClassicMember) -> None:
    release(step, group, member.id, ErrorCode.UNKNOWN_MEMBER_ID, as_member="")
    step.table.timers.cancel((Timeout.CLASSIC_SESSION, group.id, member.id))
    group.remove(member)


def release(
    step: Step, group: ClassicGroup, member_id: str, code: ErrorCode, as_member: str | None = None
) -> None:
    """Refuse whatever request the member has parked."""
    if waiter := group.joining.pop(member_id, None):
        told_id = member_id if as_member is None else as_member
        step.answer(waiter, JoinGroupResponse(error_code=code, member_id=told_id))
    if waiter := group.syncing.pop(member_id, None):
        step.answer(waiter, SyncGroupResponse(error_code=code))


def release_all(step: Step, group: ClassicGroup, code: ErrorCode) -> None:
    """The group is about to go. If it stays after all, these members will be back."""
    for member_id in [*group.joining, *group.syncing]:
        release(step, group, member_id, code)
        renew_session(step, group, group.members[member_id])


def joined(group: ClassicGroup, member_id: str) -> JoinGroupResponse:
    """The current generation as a member sees it. Only the leader learns who else is in it."""
    members = group.members.values() if member_id == group.leader else ()
    return JoinGroupResponse(
        generation_id=group.generation,
        protocol_type=group.protocol_type,
        protocol_name=group.protocol,
        leader=group.leader or "",
        member_id=member_id,
        members=[
            JoinGroupResponseMember(member.id, member.instance_id, group.metadata_of(member))
            for member in members
        ],
    )


def expire(step: Step, group: ClassicGroup, timeout: Timeout, member_id: str) -> None:
    if timeout is Timeout.CLASSIC_SESSION:
        _expire_session(step, group, member_id)
    elif timeout is Timeout.JOIN_PHASE and group.state is Phase.JOINING:
        _expire_join_phase(step, group)
    elif timeout is Timeout.SYNC_PHASE and group.unsynced:
        for late in list(group.unsynced):
            evict(step, group, group.members[late])
        rebalance(step, group)


def _all_joined(group: ClassicGroup) -> bool:
    return len(group.joining) == len(group.members) and not group.invited


def _start_join_phase(step: Step, group: ClassicGroup) -> None:
    was_empty = group.state is Phase.EMPTY
    if group.state is Phase.SYNCING:
        for member in group.members.values():
            member.assignment = b""
            if member.id in group.syncing:
                waiter = group.syncing.pop(member.id)
                step.answer(waiter, SyncGroupResponse(error_code=ErrorCode.REBALANCE_IN_PROGRESS))
                renew_session(step, group, member)
    group.unsynced.clear()
    step.table.timers.cancel((Timeout.SYNC_PHASE, group.id, ""))
    group.enter(Phase.JOINING, step.now.wall_ms)

    delay_ms = step.table.settings.group_initial_rebalance_delay_ms
    if was_empty and delay_ms:
        group.initial_delay = InitialDelay(max(group.rebalance_timeout_ms() - delay_ms, 0))
        step.start((Timeout.JOIN_PHASE, group.id, ""), delay_ms)
    elif was_empty or _all_joined(group):
        _end_join_phase(step, group)
    else:
        step.start((Timeout.JOIN_PHASE, group.id, ""), group.rebalance_timeout_ms())


def _expire_join_phase(step: Step, group: ClassicGroup) -> None:
    delay = group.initial_delay
    if delay and delay.member_arrived and delay.remaining_ms:
        extra_ms = min(step.table.settings.group_initial_rebalance_delay_ms, delay.remaining_ms)
        group.initial_delay = InitialDelay(delay.remaining_ms - extra_ms)
        step.start((Timeout.JOIN_PHASE, group.id, ""), extra_ms)
    else:
        _end_join_phase(step, group)


def _end_join_phase(step: Step, group: ClassicGroup) -> None:
    step.table.timers.cancel((Timeout.JOIN_PHASE, group.id, ""))
    group.initial_delay = None
    for member in list(group.members.values()):
        if member.id not in group.joining and member.instance_id is None:
            evict(step, group, member)
    if group.members and not group.joining:
        # Only absent static members are left: wait until one returns or its session ends.
        wait_ms = max(group.rebalance_timeout_ms(), _SHORTEST_WAIT_MS)
        step.start((Timeout.JOIN_PHASE, group.id, ""), wait_ms)
        return

    if group.leader not in group.joining:
        group.leader = next(iter(group.joining), None)
    group.generation += 1
    group.protocol = group.elect_protocol()
    group.read_subscriptions()
    if not group.members:
        group.enter(Phase.EMPTY, step.now.wall_ms)
        store(step, group)
        return

    group.enter(Phase.SYNCING, step.now.wall_ms)
    for member in group.members.values():
        if waiter := group.joining.pop(member.id, None):
            step.answer(waiter, joined(group, member.id))
        member.is_new = False
        renew_session(step, group, member)
    group.unsynced = set(group.members)
    step.start((Timeout.SYNC_PHASE, group.id, ""), group.rebalance_timeout_ms())


def _expire_session(step: Step, group: ClassicGroup, member_id: str) -> None:
    if member_id in group.invited:
        group.invited.remove(member_id)
        if group.state is Phase.JOINING:
            rebalance(step, group)
    elif member := group.members.get(member_id):
        # A parked member cannot send heartbeats. Its session restarts when it is answered.
        is_parked = member_id in group.joining or member_id in group.syncing
        if member.is_new or not is_parked:
            evict(step, group, member)
            rebalance(step, group)
