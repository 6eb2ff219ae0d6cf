"""A consumer group as it will be once the records of the request under way are written."""

from collections.abc import Mapping, Set
from hashlib import blake2b

from broker.coordinators.groups.consumer import sessions
from broker.coordinators.groups.consumer.assignors import ASSIGNORS, Subscriber
from broker.coordinators.groups.consumer.group import (
    ConsumerGroup,
    Holding,
    Member,
    Partition,
    member_keys,
)
from broker.coordinators.groups.consumer.reconciliation import reconcile
from broker.coordinators.groups.records import (
    GroupEpochKey,
    GroupEpochValue,
    HoldingKey,
    Key,
    PatternKey,
    PatternValue,
    ProfileKey,
    ProfileValue,
    TargetEpochKey,
    TargetEpochValue,
    TargetKey,
    TargetTopic,
    TargetValue,
    Value,
    change,
)
from broker.coordinators.groups.table import Step
from broker.coordinators.runtime.machine import Change
from protocol.errors import ErrorCode, KafkaError
from protocol.topic_partition import by_topic

Matches = Mapping[str, frozenset[str]]  # topic names by pattern


class PendingGroup:
    """Most heartbeats change nothing, so the group is copied only at the first write."""

    def __init__(self, step: Step, stored: ConsumerGroup) -> None:
        self.step = step
        self.stored = self.group = stored
        self._image = step.table.image()
        self._changes: list[Change] = []
        self._outdated = False  # the targets no longer fit the members

    def save(self) -> None:
        self.step.changes += self._changes

    def write(self, key: Key, value: Value | None) -> None:
        if self.group is self.stored:
            self.group = self.stored.copy()
            if self.step.table.groups.get(self.group.id) is self.stored:
                self.step.if_unwritten(self._take_back)
        self.group.apply(key, value)
        self._changes.append(change(key, value))

    def check_room(self, member_id: str, instance_id: str | None) -> None:
        group, limit = self.group, self.step.table.settings.group_consumer_max_size
        is_seated = member_id in group.members or instance_id in group.instances
        if len(group.members) >= limit and not is_seated:
            message = f"The group is full: group.consumer.max.size is {limit}."
            raise KafkaError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)

    def set_profile(self, member: Member, profile: ProfileValue) -> Member:
        group, before = self.group, member.profile
        if member.id in group.members and profile == before:
            return member
        offered = self.step.table.settings.group_consumer_assignors
        assignor = group.assignor(offered) if profile.assignor != before.assignor else None
        self.write(ProfileKey(group.id, member.id), profile)
        self._outdated |= (
            set(profile.topic_names) != set(before.topic_names)
            or profile.pattern != before.pattern
            or assignor not in (None, self.group.assignor(offered))
        )
        return self.group.members[member.id]

    def set_holding(self, member: Member, holding: Holding) -> Member:
        if holding != member.holding:
            self.write(HoldingKey(self.group.id, member.id), holding.to_record())
        return self.group.members[member.id]

    def set_target(self, member_id: str, target: Set[Partition]) -> None:
        if self.group.targets.get(member_id) != target:
            topics = [TargetTopic(*entry) for entry in by_topic(target).items()]
            self.write(TargetKey(self.group.id, member_id), TargetValue(topics))

    def set_matches(self, matches: Matches, revision: int) -> None:
        """They were found in that revision of the metadata, which may be outdated by now."""
        stored = self.stored
        if revision < stored.matched_revision or matches.keys() >= stored.patterns.keys():
            stored.matched_revision = revision
        wanted = self.group.wanted_patterns() if matches else set()
        for pattern, names in matches.items():
            if pattern in wanted and self.group.patterns.get(pattern) != names:
                value = PatternValue(sorted(names), revision, self.step.now.real_ms)
                self.write(PatternKey(self.group.id, pattern), value)
                self._outdated = True

    def remove(self, member_id: str) -> None:
        self._erase(member_id)
        self._outdated = True

    def replace(self, previous: Member, member_id: str) -> Member:
        """A static member is back under a new id, and inherits its predecessor's partitions."""
        target, held = self.group.target_of(previous.id), previous.holding
        self._erase(previous.id)
        if member_id in self.group.members:
            self.remove(member_id)
        self.write(ProfileKey(self.group.id, member_id), previous.profile)
        self.set_target(member_id, target)
        inherited = Holding(0, 0, held.progress, held.assigned, held.revoking)
        return self.set_holding(self.group.members[member_id], inherited)

    def update_epoch(self) -> None:
        """Start a new epoch if the members, their subscriptions or their topics have changed."""
        if not self._outdated and self.group.hashed_revision == self._image.revision:
            return
        for pattern in sorted(self.group.patterns.keys() - self.group.wanted_patterns()):
            self.write(PatternKey(self.group.id, pattern), None)
        topics_hash = self._hash_topics()
        if self._outdated or topics_hash != self.group.topics_hash:
            self.write(
                GroupEpochKey(self.group.id), GroupEpochValue(self.group.epoch + 1, topics_hash)
            )
            self._outdated = False
        elif not self._changes:
            self.stored.hashed_revision = self._image.revision

    def advance(self, member: Member, reported: Set[Partition] | None) -> Member:
        """Bring the targets up to date, and move the member as far towards its own as is safe."""
        subscribed_ids = self._topic_ids(member) if self._outdated else None
        self.update_epoch()
        if self.group.epoch > self.group.target_epoch:
            self.assign()
        return self.set_holding(member, reconcile(self.group, member, reported, subscribed_ids))

    def assign(self) -> None:
        group = self.group
        subscribers = [
            Subscriber(m.id, m.profile.instance_id, self._topic_ids(m), group.target_of(m.id))
            for m in group.members.values()
        ]
        assign = ASSIGNORS[group.assignor(self.step.table.settings.group_consumer_assignors)]
        for member_id, target in assign(subscribers, self._partition_counts()).items():
            self.set_target(member_id, target)
        self.write(TargetEpochKey(group.id), TargetEpochValue(group.epoch, self.step.now.real_ms))

    def _take_back(self, repair: Step) -> None:
        self.stored.matched_revision = -1
        sessions.restart_all(repair, self.stored)

    def _erase(self, member_id: str) -> None:
        for key in member_keys(self.group.id, member_id):
            self.write(key, None)
        sessions.stop(self.step, self.group.id, member_id)

    def _topic_ids(self, member: Member) -> set[bytes]:
        topics = self._image.topics
        return {topics[name].id for name in self.group.topics_of(member) if name in topics}

    def _partition_counts(self) -> dict[bytes, int]:
        topics = filter(None, map(self._image.topics.get, self.group.topic_names()))
        return {topic.id: len(topic.partitions) for topic in topics}

    def _hash_topics(self) -> int:
        counts = sorted(self._partition_counts().items())
        shapes = b"".join(topic_id + count.to_bytes(4) for topic_id, count in counts)
        return int.from_bytes(blake2b(shapes, digest_size=8).digest(), signed=True) if counts else 0
