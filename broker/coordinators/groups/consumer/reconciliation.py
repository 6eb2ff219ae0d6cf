"""Moves a group's member towards its assignment so that no partition ever has two owners.

A member first gives up what it is to lose, staying at its epoch. Once it reports that done it
moves to the target's epoch, and gets each new partition as soon as nobody else holds it.
"""

from collections.abc import Set

from broker.coordinators.groups.consumer.group import (
    ConsumerGroup,
    Held,
    Holding,
    Member,
    Partition,
    Progress,
)


def reconcile(
    group: ConsumerGroup,
    member: Member,
    reported: Set[Partition] | None,
    subscribed_ids: Set[bytes] | None,
) -> Holding:
    """`reported` is what the member says it owns, and `subscribed_ids` its new topics, if any."""
    holding = member.holding
    if holding.is_settled_at(group.target_epoch):
        return holding
    if holding.progress == Progress.REVOKING and _may_own(reported, holding.revoking):
        if subscribed_ids is None:
            return holding
        dropped = {p: epoch for p, epoch in holding.assigned.items() if p[0] not in subscribed_ids}
        if not dropped:
            return holding
        return _revoking(holding, {**holding.revoking, **dropped})

    target = group.target_of(member.id)
    lost = {p: epoch for p, epoch in holding.assigned.items() if p not in target}
    if lost and _may_own(reported, lost):
        return _revoking(holding, lost)

    assigned = {
        partition: holding.assigned.get(partition, group.target_epoch)
        for partition in target
        if partition in holding.assigned or group.owners.get(partition, member.id) == member.id
    }
    progress = Progress.STABLE if len(assigned) == len(target) else Progress.WAITING
    return Holding(group.target_epoch, holding.epoch, progress, assigned)


def waits_for_others(group: ConsumerGroup, member: Member) -> bool:
    missing = group.target_of(member.id) - member.holding.assigned.keys()
    return any(partition in group.owners for partition in missing)


def _may_own(reported: Set[Partition] | None, partitions: Held) -> bool:
    return reported is None or not reported.isdisjoint(partitions)


def _revoking(holding: Holding, revoking: Held) -> Holding:
    kept = {p: epoch for p, epoch in holding.assigned.items() if p not in revoking}
    return Holding(holding.epoch, holding.epoch, Progress.REVOKING, kept, revoking)
