"""Changes to a share group that has no members."""

from collections.abc import Collection, Set

from broker.coordinators.groups.records import (
    ShareEpochKey,
    SharePartitionsKey,
    change,
)
from broker.coordinators.groups.share.group import Place, ShareGroup
from broker.coordinators.groups.table import Step


def find_or_new(step: Step, group_id: str) -> ShareGroup:
    """A new one exists once a record of it is written."""
    table = step.table
    is_taken = group_id in table.groups or group_id in table.share_groups
    return table.find_share(group_id) if is_taken else ShareGroup(group_id)


def add_places(step: Step, group_id: str, places: Collection[Place]) -> None:
    group = find_or_new(step, group_id)
    group.require_empty()
    if places:
        step.changes.append(group.epoch_change(group.epoch, group.topics_hash))
        step.changes.append(group.places_change({*group.places, *places}, step.table.image()))


def drop_places(step: Step, group_id: str, places: Set[Place]) -> None:
    group = step.table.find_share(group_id)
    step.changes.append(group.places_change(group.places - places, step.table.image()))


def delete(step: Step, group_id: str) -> None:
    step.table.find_share(group_id).require_empty()
    step.changes += [change(key(group_id), None) for key in (SharePartitionsKey, ShareEpochKey)]
