"""A share group as its records describe it, and the assignment that follows from it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import ClassVar

from broker.coordinators.groups.consumer.group import by_topic
from broker.coordinators.groups.records import (
    Key,
    ShareEpochKey,
    ShareEpochValue,
    ShareHoldingKey,
    ShareHoldingValue,
    SharePartitionsKey,
    SharePartitionsValue,
    ShareProfileKey,
    ShareProfileValue,
    ShareTopic,
    Value,
    change,
)
from broker.coordinators.runtime.machine import Change
from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError

Place = tuple[bytes, int]  # a topic's id and a partition


@dataclass(slots=True)
class ShareMember:
    profile: ShareProfileValue = field(default_factory=ShareProfileValue)
    holding: ShareHoldingValue = field(default_factory=ShareHoldingValue)


@dataclass(slots=True)
class ShareGroup:
    TYPE: ClassVar[str] = "share"
    protocol_type: ClassVar[str] = "share"

    id: str
    epoch: int = 1
    topics_hash: int = 0
    members: dict[str, ShareMember] = field(default_factory=dict)
    places: Set[Place] = frozenset()  # those that may have a state
    initialized: Set[Place] = frozenset()  # those that are known to, which is not stored
    first_counts: dict[bytes, int] = field(default_factory=dict)  # of each topic's partitions

    @property
    def state(self) -> str:
        return "Stable" if self.members else "Empty"

    def require_empty(self) -> None:
        if self.members:
            raise KafkaError(ErrorCode.NON_EMPTY_GROUP)

    def came_later(self, place: Place) -> bool:
        """Whether it was added to a topic that the group knew, which then reads all of it."""
        return place[1] >= self.first_counts[place[0]]

    def apply(self, key: Key, value: Value | None) -> None:
        if isinstance(value, ShareEpochValue):
            self.epoch, self.topics_hash = value.epoch, value.topics_hash
        elif isinstance(key, SharePartitionsKey):
            topics = (
                value.initializing + value.initialized
                if isinstance(value, SharePartitionsValue)
                else []
            )
            self.places = {(t.topic_id, index) for t in topics for index in t.partitions}
            self.first_counts = {t.topic_id: t.first_count or len(t.partitions) for t in topics}
            self.initialized &= self.places
        elif isinstance(key, ShareProfileKey | ShareHoldingKey):
            if isinstance(value, ShareProfileValue):
                self.members.setdefault(key.member_id, ShareMember()).profile = value
            elif isinstance(value, ShareHoldingValue):
                self.members.setdefault(key.member_id, ShareMember()).holding = value
            else:
                self.members.pop(key.member_id, None)

    def epoch_change(self, epoch: int, topics_hash: int) -> Change:
        return change(ShareEpochKey(self.id), ShareEpochValue(epoch, topics_hash))

    def places_change(self, places: Set[Place], image: Image) -> Change:
        """Deleted topics drop out."""
        topics = []
        for id_, indexes in by_topic(places).items():
            if topic := image.topics_by_id.get(id_):
                first_count = self.first_counts.get(id_, len(topic.partitions))
                topics.append(ShareTopic(id_, topic.name, indexes, first_count))
        return change(SharePartitionsKey(self.id), SharePartitionsValue(initialized=topics))


def assign(
    member_id: str, subscriptions: Mapping[str, Sequence[str]], image: Image
) -> dict[bytes, list[int]]:
    """Deals each topic's partitions to its subscribers, in as many rounds as it takes for all to
    get one. Nothing has to be revoked first, so a member's share depends on no earlier one.
    """
    assigned = {}
    for name in subscriptions[member_id]:
        if topic := image.topics.get(name):
            members = sorted(each for each, names in subscriptions.items() if name in names)
            count = len(topic.partitions)
            rounds = -(-len(members) // count)
            # So that the same members do not get the remainder of every topic.
            turn = (members.index(member_id) + topic.id[0]) % len(members)
            dealt = range(turn, rounds * count, len(members))
            assigned[topic.id] = sorted({card % count for card in dealt})
    return assigned
