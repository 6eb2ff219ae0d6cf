"""A consumer group's state, which only its records change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import chain, repeat
from typing import ClassVar, Self

import msgspec

from broker.coordinators.groups.embedded import CONSUMER
from broker.coordinators.groups.records import (
    ClassicProtocol,
    GroupEpochKey,
    GroupEpochValue,
    HeldTopic,
    HoldingKey,
    HoldingValue,
    Key,
    PatternKey,
    PatternValue,
    ProfileKey,
    ProfileValue,
    SubscribedTopicsKey,
    TargetEpochKey,
    TargetEpochValue,
    TargetKey,
    TargetValue,
    Value,
    change,
)
from broker.coordinators.groups.voting import most_voted
from broker.coordinators.runtime.machine import Change
from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError
from protocol.topic_partition import by_topic

Partition = tuple[bytes, int]  # a topic id and an index
Held = Mapping[Partition, int]  # each with the epoch at which the member got it

LEAVING_EPOCH = -1
AWAY_EPOCH = -2  # a static member has stopped, and its partitions wait for it
_FIRST_EPOCH = 1


class Progress(IntEnum):
    """How far a member is on the way to its target."""

    STABLE = 0
    REVOKING = 1  # has been told to give partitions up
    WAITING = 2  # for others to give up what it is to get


class Holding(msgspec.Struct, frozen=True):
    epoch: int = 0
    previous_epoch: int = -1
    progress: int = Progress.STABLE
    assigned: Held = {}
    revoking: Held = {}

    @classmethod
    def from_record(cls, value: HoldingValue) -> Self:
        def held(topics: list[HeldTopic]) -> Held:
            # Records from before Kafka kept an epoch for each partition have only the member's.
            fallback = repeat(max(value.epoch, 0))
            return {
                (topic.topic_id, index): epoch
                for topic in topics
                for index, epoch in zip(
                    topic.partitions, chain(topic.epochs or (), fallback), strict=False
                )
            }

        assigned, revoking = held(value.assigned), held(value.revoking)
        return cls(value.epoch, value.previous_epoch, value.state, assigned, revoking)

    def to_record(self) -> HoldingValue:
        def topics(held: Held) -> list[HeldTopic]:
            return [
                HeldTopic(topic_id, indexes, [held[topic_id, index] for index in indexes])
                for topic_id, indexes in by_topic(held).items()
            ]

        assigned, revoking = topics(self.assigned), topics(self.revoking)
        return HoldingValue(self.epoch, self.previous_epoch, self.progress, assigned, revoking)

    def partitions(self) -> set[Partition]:
        return self.assigned.keys() | self.revoking.keys()

    def is_settled_at(self, epoch: int) -> bool:
        return self.progress == Progress.STABLE and self.epoch == epoch


class Member(msgspec.Struct, frozen=True):
    id: str
    profile: ProfileValue = msgspec.field(default_factory=lambda: ProfileValue(classic=None))
    holding: Holding = Holding()

    @property
    def is_classic(self) -> bool:
        return self.profile.classic is not None

    @property
    def protocols(self) -> list[ClassicProtocol]:
        return self.profile.classic.protocols if self.profile.classic else []


@dataclass(slots=True)
class ConsumerGroup:
    TYPE: ClassVar[str] = "consumer"
    protocol_type: ClassVar[str] = CONSUMER

    id: str
    epoch: int = _FIRST_EPOCH  # rises whenever the members, or what they want, change
    topics_hash: int = 0
    target_epoch: int = _FIRST_EPOCH  # the epoch for which the targets were computed
    members: dict[str, Member] = field(default_factory=dict)
    targets: dict[str, frozenset[Partition]] = field(default_factory=dict)
    patterns: dict[str, frozenset[str]] = field(default_factory=dict)  # with the matching topics
    instances: dict[str, str] = field(default_factory=dict)  # member ids by instance id
    owners: dict[Partition, str] = field(default_factory=dict)
    # Not stored: the metadata revisions against which the hash and the patterns were checked.
    hashed_revision: int = field(default=-1, compare=False)
    matched_revision: int = field(default=-1, compare=False)

    def copy(self) -> Self:
        return replace(
            self,
            members=self.members.copy(),
            targets=self.targets.copy(),
            patterns=self.patterns.copy(),
            instances=self.instances.copy(),
            owners=self.owners.copy(),
        )

    def apply(self, key: Key, value: Value | None) -> None:
        """Compaction drops records, so each has to make sense without those before it."""
        match key, value:
            case _, GroupEpochValue() as stored:
                self.epoch, self.topics_hash = stored.epoch, stored.topics_hash
            case _, TargetEpochValue() as stored:
                self.target_epoch = stored.epoch
            case ProfileKey(member_id=member_id), ProfileValue() as profile:
                self._set_profile(member_id, profile)
            case ProfileKey(member_id=member_id), None if member_id in self.members:
                self._set_holding(member_id, Holding())
                self._set_profile(member_id, Member(member_id).profile)
                del self.members[member_id]
            case HoldingKey(member_id=member_id), HoldingValue() as stored:
                self._set_holding(member_id, Holding.from_record(stored))
            case HoldingKey(member_id=member_id), None if member_id in self.members:
                self._set_holding(member_id, Holding(LEAVING_EPOCH))
            case TargetKey(member_id=member_id), TargetValue() as stored:
                self.targets[member_id] = frozenset(
                    (topic.topic_id, index) for topic in stored.topics for index in topic.partitions
                )
            case TargetKey(member_id=member_id), None:
                self.targets.pop(member_id, None)
            case PatternKey(pattern=pattern), PatternValue() as stored:
                self.patterns[pattern] = frozenset(stored.topic_names)
            case PatternKey(pattern=pattern), None:
                self.patterns.pop(pattern, None)

    def tombstones(self) -> list[Change]:
        """In the order in which Kafka insists on reading them."""
        keys = [key for member_id in self.members for key in member_keys(self.id, member_id)]
        keys += [PatternKey(self.id, pattern) for pattern in self.patterns]
        keys += TargetEpochKey(self.id), SubscribedTopicsKey(self.id), GroupEpochKey(self.id)
        return [change(key, None) for key in keys]

    @property
    def is_empty(self) -> bool:
        return not self.members

    def is_at_rest(self) -> bool:
        """Every member has exactly its target, if only by being away."""
        return self.epoch == self.target_epoch and all(
            member.holding.partitions() == self.target_of(member.id)
            for member in self.members.values()
        )

    @property
    def state(self) -> str:
        if not self.members:
            return "Empty"
        if self.epoch > self.target_epoch:
            return "Assigning"
        settled = all(m.holding.is_settled_at(self.target_epoch) for m in self.members.values())
        return "Stable" if settled else "Reconciling"

    def identify(self, member_id: str, instance_id: str | None = None) -> Member:
        if instance_id is not None:
            holder = self.instances.get(instance_id)
            if holder is None:
                message = f"Group {self.id} has no member with instance id {instance_id}."
                raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID, message)
            if holder != member_id:
                message = f"Instance id {instance_id} now belongs to member {holder}."
                raise KafkaError(ErrorCode.FENCED_INSTANCE_ID, message)
        member = self.members.get(member_id)
        if member is None:
            message = f"Member {member_id} is not a member of group {self.id}."
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        return member

    def static_member(self, instance_id: str | None) -> Member | None:
        if instance_id is None or instance_id not in self.instances:
            return None
        return self.members[self.instances[instance_id]]

    def target_of(self, member_id: str) -> frozenset[Partition]:
        return self.targets.get(member_id, frozenset())

    def topics_of(self, member: Member) -> frozenset[str]:
        matching = self.patterns.get(member.profile.pattern or "", frozenset())
        return matching.union(member.profile.topic_names)

    def topic_names(self) -> set[str]:
        named = (member.profile.topic_names for member in self.members.values())
        return set().union(*named, *self.patterns.values())

    def subscribed_to(self, topic: str) -> bool:
        return any(topic in names for names in self.patterns.values()) or any(
            topic in member.profile.topic_names for member in self.members.values()
        )

    def wanted_patterns(self) -> set[str]:
        return {m.profile.pattern for m in self.members.values() if m.profile.pattern}

    def assignor(self, offered: Sequence[str]) -> str:
        """The one that most members ask for, or else the first on offer."""
        preferred = (member.profile.assignor for member in self.members.values())
        return most_voted(name for name in preferred if name in offered) or offered[0]

    def _set_profile(self, member_id: str, profile: ProfileValue) -> None:
        member = self.members.get(member_id) or Member(member_id)
        former = member.profile.instance_id
        if former is not None and self.instances.get(former) == member_id:
            del self.instances[former]
        if profile.instance_id is not None:
            self.instances[profile.instance_id] = member_id
        self.members[member_id] = Member(member_id, profile, member.holding)

    def _set_holding(self, member_id: str, holding: Holding) -> None:
        member = self.members.get(member_id) or Member(member_id)
        for partition in member.holding.partitions():
            if self.owners.get(partition) == member_id:
                del self.owners[partition]
        self.owners.update(dict.fromkeys(holding.partitions(), member_id))
        self.members[member_id] = Member(member_id, member.profile, holding)


def member_keys(group_id: str, member_id: str) -> list[Key]:
    """In the order in which they are deleted."""
    return [cls(group_id, member_id) for cls in (HoldingKey, TargetKey, ProfileKey)]


def by_topic_name(partitions: Iterable[Partition], image: Image) -> dict[str, list[int]]:
    """Without the topics that have been deleted."""
    topics = image.topics_by_id
    return {
        topics[id_].name: indexes for id_, indexes in by_topic(partitions).items() if id_ in topics
    }
