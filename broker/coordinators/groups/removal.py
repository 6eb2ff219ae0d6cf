"""Deleting groups and offsets: on request, with their topic, or for their age."""

from collections.abc import Iterable, Set

from broker.coordinators.groups.classic.group import ClassicGroup, Phase
from broker.coordinators.groups.classic.rebalance import release_all
from broker.coordinators.groups.records import OffsetKey, OffsetValue, change
from broker.coordinators.groups.table import Group, GroupTable, Step
from broker.coordinators.runtime.machine import Change
from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError
from protocol.topic_partition import TopicPartition


def delete_group(step: Step, group_id: str) -> None:
    group = step.table.find(group_id)
    if not group.is_empty:
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP)
    erase(step, group)


def erase(step: Step, group: Group) -> None:
    """With its offsets, and whether or not it has members."""
    if isinstance(group, ClassicGroup):
        release_all(step, group, ErrorCode.UNKNOWN_MEMBER_ID)
    step.divisible = True
    step.changes += _tombstones(group.id, step.table.offsets.places(group.id))
    step.changes += group.tombstones()


def delete_offsets(step: Step, group_id: str, places: Set[TopicPartition]) -> set[str]:
    """Returns the topics that were spared because the group is reading them."""
    group = step.table.find(group_id)
    if isinstance(group, ClassicGroup) and not (group.is_empty or group.has_consumers):
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP)
    spared = set(filter(group.subscribed_to, {topic for topic, _ in places}))
    stored = step.table.offsets.places(group_id)
    step.divisible = True
    step.changes += _tombstones(group_id, (p for p in stored & places if p[0] not in spared))
    return spared


def orphaned(table: GroupTable, topics: Set[str] | None = None) -> list[Change]:
    """The tombstones for offsets whose topic was deleted, if given only among `topics`."""
    return [
        change(OffsetKey(group_id, *place), None)
        for group_id, place, _ in table.offsets
        if (topics is None or place[0] in topics)
        # A tombstone would also take what a transaction holds for a new topic of the same name.
        and all(
            table.is_orphan(place[0], c.read()) for c in table.offsets.commits_at(group_id, place)
        )
    ]


def expired(table: GroupTable, wall_ms: int) -> list[Change]:
    """The tombstones for offsets past their retention, and for empty groups left with none."""
    changes = orphaned(table)
    retention_ms = table.settings.offsets_retention_minutes * 60_000
    for group in table.groups.values():
        if not _loses_offsets(group):
            continue
        pending = table.offsets.pending(group.id)
        offsets = dict(table.offsets_of(group.id))
        old = [
            place
            for place, offset in offsets.items()
            if _expiry_time(group, offset, retention_ms) <= wall_ms
            and place not in pending
            and not group.subscribed_to(place[0])
            and not _retention_follows(table.image(), place[0], group.id)
        ]
        changes += _tombstones(group.id, old)
        awaits_member = isinstance(group, ClassicGroup) and group.invited
        if group.is_empty and len(old) == len(offsets) and not pending and not awaits_member:
            changes += group.tombstones()
    return changes


def _retention_follows(image: Image, topic: str, group_id: str) -> bool:
    return group_id in image.config.log_config(image.topics[topic].config).retention_groups


def _loses_offsets(group: Group) -> bool:
    """Not while it is unclear which of them the members need."""
    if not isinstance(group, ClassicGroup) or group.is_empty:
        return True
    return group.state is Phase.STABLE and group.topic_names is not None


def _expiry_time(group: Group, offset: OffsetValue, retention_ms: int) -> int:
    if offset.expire_timestamp != -1:  # old clients could choose
        return offset.expire_timestamp
    was_left = group.is_empty and group.protocol_type
    if was_left and isinstance(group, ClassicGroup) and group.state_timestamp != -1:
        return group.state_timestamp + retention_ms
    return offset.commit_timestamp + retention_ms


def _tombstones(group_id: str, places: Iterable[TopicPartition]) -> list[Change]:
    return [change(OffsetKey(group_id, *place), None) for place in sorted(places)]
