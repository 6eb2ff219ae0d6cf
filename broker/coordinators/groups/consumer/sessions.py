"""The timers of a consumer group's members. Any that runs out costs the member its place."""

from broker.coordinators.groups.consumer.group import ConsumerGroup, Member, Progress
from broker.coordinators.groups.table import Step
from broker.coordinators.groups.timers import Timeout

TIMEOUTS = (Timeout.SESSION, Timeout.REVOCATION, Timeout.MEMBER_JOIN, Timeout.MEMBER_SYNC)


def renew(step: Step, group_id: str, member: Member) -> None:
    classic = member.profile.classic
    usual_ms = step.table.image().group_config(group_id)["consumer.session.timeout.ms"]
    timer = Timeout.SESSION, group_id, member.id
    step.start(timer, classic.session_timeout_ms if classic else usual_ms)


def expect(step: Step, timeout: Timeout, group_id: str, member: Member) -> None:
    """The member has its rebalance timeout to take its next step, counted from the first call."""
    if (timer := (timeout, group_id, member.id)) not in step.table.timers:
        step.start(timer, member.profile.rebalance_timeout_ms)


def stop(step: Step, group_id: str, member_id: str, *timeouts: Timeout) -> None:
    for timeout in timeouts or TIMEOUTS:
        step.table.timers.cancel((timeout, group_id, member_id))


def restart_all(step: Step, group: ConsumerGroup) -> None:
    for member in group.members.values():
        stop(step, group.id, member.id)
        renew(step, group.id, member)
        if member.holding.progress == Progress.REVOKING and not member.is_classic:
            expect(step, Timeout.REVOCATION, group.id, member)
