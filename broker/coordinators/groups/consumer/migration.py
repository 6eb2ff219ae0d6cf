"""A group with members changes its protocol, so that its clients can be replaced one by one."""

from collections.abc import Iterable

from broker.coordinators.groups.classic.group import ClassicGroup, ClassicMember, Phase
from broker.coordinators.groups.classic.rebalance import rebalance, release_all, resume, store
from broker.coordinators.groups.consumer import sessions
from broker.coordinators.groups.consumer.group import (
    ConsumerGroup,
    Holding,
    Member,
    Partition,
    by_topic_name,
)
from broker.coordinators.groups.consumer.pending import PendingGroup
from broker.coordinators.groups.embedded import (
    CONSUMER,
    read_assignment,
    read_subscription,
    write_assignment,
)
from broker.coordinators.groups.records import (
    ClassicProfile,
    ClassicProtocol,
    GroupEpochKey,
    GroupEpochValue,
    ProfileValue,
    TargetEpochKey,
    TargetEpochValue,
)
from broker.coordinators.groups.table import Step
from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError, MalformedMessage
from protocol.messages.consumer_protocol import ConsumerProtocolAssignment, TopicPartitions


def policy(step: Step) -> str:
    return step.table.settings.group_consumer_migration_policy.lower()


def upgrade(step: Step, classic: ClassicGroup) -> PendingGroup:
    """The members stay on as classic members of a consumer group, with what they have."""
    pending = PendingGroup(step, ConsumerGroup(classic.id))
    step.changes += classic.tombstones()
    if classic.is_empty:
        return pending
    if policy(step) not in ("bidirectional", "upgrade"):
        raise _stays_classic(classic, f"group.consumer.migration.policy is {policy(step)}")
    if not classic.has_consumers:
        raise _stays_classic(classic, "its members are not consumers")
    if len(classic.members) > step.table.settings.group_consumer_max_size:
        raise _stays_classic(classic, "it is larger than group.consumer.max.size")

    epoch = classic.generation
    pending.write(GroupEpochKey(classic.id), GroupEpochValue(epoch))
    pending.write(TargetEpochKey(classic.id), TargetEpochValue(epoch))
    for old in classic.members.values():
        profile, owned = _read_member(classic, old, step.table.image())
        member = pending.set_profile(Member(old.id), profile)
        pending.set_target(member.id, owned)
        pending.set_holding(member, Holding(epoch, epoch, assigned=dict.fromkeys(owned, epoch)))
    release_all(step, classic, ErrorCode.REBALANCE_IN_PROGRESS)
    sessions.restart_all(step, pending.group)
    return pending


def may_downgrade(pending: PendingGroup) -> bool:
    members = pending.group.members.values()
    return (
        policy(pending.step) in ("bidirectional", "downgrade")
        and 0 < len(members) <= pending.step.table.settings.group_max_size
        and all(member.is_classic for member in members)
    )


def downgrade(pending: PendingGroup, *, settled: bool) -> ClassicGroup:
    """Instead of saving it. Unless it is `settled`, the new group starts by rebalancing."""
    step, group = pending.step, pending.group
    classic = ClassicGroup(group.id, step.now.wall_ms, Phase.STABLE, CONSUMER, None, group.epoch)
    for member in group.members.values():
        profile, details = member.profile, member.profile.classic or ClassicProfile()
        classic.add(
            ClassicMember(
                member.id,
                profile.instance_id,
                profile.client_id,
                profile.client_host,
                profile.rebalance_timeout_ms,
                details.session_timeout_ms,
                {protocol.name: protocol.metadata for protocol in details.protocols},
                assignment_for(member, group.target_of(member.id), step.table.image()),
            )
        )
        sessions.stop(step, group.id, member.id)
    classic.protocol = classic.elect_protocol()
    classic.read_subscriptions()
    step.changes += pending.stored.tombstones()
    step.install(classic)
    store(step, classic)
    resume(step, classic)
    if not settled:
        rebalance(step, classic)
    return classic


def classic_profile(session_timeout_ms: int, protocols: dict[str, bytes]) -> ClassicProfile:
    return ClassicProfile(session_timeout_ms, [ClassicProtocol(*p) for p in protocols.items()])


def assignment_for(member: Member, partitions: Iterable[Partition], image: Image) -> bytes:
    topics = [TopicPartitions(*entry) for entry in by_topic_name(partitions, image).items()]
    return write_assignment(ConsumerProtocolAssignment(topics), member.protocols[0].metadata)


def partitions_in(topics: Iterable[TopicPartitions], image: Image) -> set[Partition]:
    return {
        (image.topics[each.topic].id, index)
        for each in topics
        if each.topic in image.topics
        for index in each.partitions
    }


def _read_member(
    group: ClassicGroup, member: ClassicMember, image: Image
) -> tuple[ProfileValue, set[Partition]]:
    try:
        subscription = read_subscription(group.metadata_of(member))
        assignment = read_assignment(member.assignment)
    except MalformedMessage:
        raise _stays_classic(group, "a subscription or an assignment is malformed") from None
    if assignment.user_data:
        raise _stays_classic(group, "the data of its custom assignor would be lost")
    profile = ProfileValue(
        member.instance_id,
        subscription.rack_id or None,
        member.client_id,
        member.client_host,
        sorted(set(subscription.topics)),
        rebalance_timeout_ms=member.rebalance_timeout_ms,
        classic=classic_profile(member.session_timeout_ms, member.protocols),
    )
    return profile, partitions_in(assignment.assigned_partitions, image)


def _stays_classic(group: ClassicGroup, reason: str) -> KafkaError:
    message = f"Classic group {group.id} cannot become a consumer group: {reason}."
    return KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, message)
