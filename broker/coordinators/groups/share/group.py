"""A share group as its records describe it, and the assignment that follows from it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import ClassVar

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
from protocol.topic_partition import by_topic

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
    added: Set[Place] = frozenset()  # to a topic that it was reading, so it reads all of them
    initialized: Set[Place] = frozenset()  # those that are known to, which is not stored

    @property
    def state(self) -> str:
        return "Stable" if self.members else "Empty"

    def require_empty(self) -> None:
        if self.members:
            raise KafkaError(ErrorCode.NON_EMPTY_GROUP)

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
            self.added = {(t.topic_id, index) for t in topics for index in t.added}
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
        known = {topic_id for topic_id, _ in self.places}
        new = {place for place in places - self.places if place[0] in known}
        added = by_topic(new | set(self.added))
        topics = [
            ShareTopic(id_, image.topics_by_id[id_].name, indexes, added.get(id_, []))
            for id_, indexes in by_topic(places).items()
            if id_ in image.topics_by_id
        ]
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
