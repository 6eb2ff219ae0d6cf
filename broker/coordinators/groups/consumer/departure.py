"""Members leave a consumer group, of their own accord or not."""

from collections.abc import Iterable

from broker.coordinators.groups.consumer import sessions
from broker.coordinators.groups.consumer.group import AWAY_EPOCH, ConsumerGroup, Holding, Member
from broker.coordinators.groups.consumer.migration import downgrade, may_downgrade
from broker.coordinators.groups.consumer.pending import PendingGroup
from broker.coordinators.groups.table import Step
from broker.coordinators.groups.timers import Timeout


def remove(step: Step, group: ConsumerGroup, member_ids: Iterable[str]) -> None:
    """The next heartbeat of those who stay shares out what these had."""
    pending = PendingGroup(step, group)
    for member_id in member_ids:
        pending.remove(member_id)
    if may_downgrade(pending):
        downgrade(pending, settled=False)
    else:
        pending.update_epoch()
        if pending.group.is_empty:  # no heartbeat will come
            pending.assign()
        pending.save()


def step_away(step: Step, group: ConsumerGroup, member: Member) -> None:
    """A static member stops. Its partitions wait for it until its session ends."""
    pending = PendingGroup(step, group)
    # Its successor starts from epoch 0, and may commit for them from then on.
    kept = dict.fromkeys(member.holding.assigned, 0)
    pending.set_holding(member, Holding(AWAY_EPOCH, member.holding.previous_epoch, assigned=kept))
    sessions.stop(step, group.id, member.id, Timeout.REVOCATION)
    pending.save()
