"""ConsumerGroupHeartbeat, with which a member joins, stays, follows its assignment and leaves."""

from collections.abc import Sequence, Set
from typing import TypeVar

from broker.coordinators.groups.classic.group import ClassicGroup
from broker.coordinators.groups.consumer import departure, sessions
from broker.coordinators.groups.consumer.group import (
    AWAY_EPOCH,
    LEAVING_EPOCH,
    ConsumerGroup,
    Member,
    Partition,
    Progress,
)
from broker.coordinators.groups.consumer.migration import upgrade
from broker.coordinators.groups.consumer.pending import Matches, PendingGroup
from broker.coordinators.groups.records import ProfileValue
from broker.coordinators.groups.table import Caller, GroupTable, Step
from broker.coordinators.groups.timers import Timeout
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.consumer_group_heartbeat import Assignment, TopicPartitions
from protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatRequest as Request
from protocol.messages.consumer_group_heartbeat import ConsumerGroupHeartbeatResponse as Response
from protocol.topic_partition import by_topic
from protocol.uuids import uuid_to_text

T = TypeVar("T")

_JOINING_EPOCH = 0
_OWN_ID_SINCE = 1
_UNCHANGED_TIMEOUT = -1


def check_request(request: Request, version: int, assignors: Sequence[str]) -> None:
    if problem := _problem_with(request, version):
        raise KafkaError(ErrorCode.INVALID_REQUEST, problem)
    if request.server_assignor is not None and request.server_assignor not in assignors:
        message = f"There is no assignor {request.server_assignor}, only {', '.join(assignors)}."
        raise KafkaError(ErrorCode.UNSUPPORTED_ASSIGNOR, message)


def patterns_to_match(table: GroupTable, request: Request) -> set[str]:
    """Those that are new, or all if the metadata has changed since they were last matched."""
    patterns = {request.subscribed_topic_regex} if request.subscribed_topic_regex else set()
    group = table.groups.get(request.group_id)
    if not isinstance(group, ConsumerGroup):
        return patterns
    if group.matched_revision == table.image().revision:
        return patterns - group.patterns.keys()
    return patterns | group.wanted_patterns()


def heartbeat(
    step: Step, request: Request, caller: Caller, matches: Matches, matched_revision: int
) -> Response:
    """`matches` are those of `patterns_to_match`, in the metadata of `matched_revision`."""
    if request.member_epoch in (LEAVING_EPOCH, AWAY_EPOCH):
        return _leave(step, request)
    reported = None
    if request.topic_partitions is not None:
        reported = {(t.topic_id, i) for t in request.topic_partitions for i in t.partitions}
    joins = request.member_epoch == _JOINING_EPOCH
    pending = (
        _group_to_join(step, request.group_id)
        if joins
        else PendingGroup(step, _find(step, request))
    )
    before = (
        _joining_member(pending, request) if joins else _recognise(pending.group, request, reported)
    )

    member = pending.set_profile(before, _profile(before.profile, request, caller))
    pending.set_matches(matches, matched_revision)
    member = pending.advance(member, reported)
    pending.save()

    sessions.renew(step, request.group_id, member)
    if before.is_classic or member.holding != before.holding:
        sessions.stop(step, request.group_id, member.id, *sessions.TIMEOUTS[1:])
    if member.holding.progress == Progress.REVOKING:
        sessions.expect(step, Timeout.REVOCATION, request.group_id, member)

    assigned, assignment = member.holding.assigned, None
    if joins or _is_complete(request) or assigned.keys() != before.holding.assigned.keys():
        assignment = Assignment([TopicPartitions(*entry) for entry in by_topic(assigned).items()])
    config = step.table.image().group_config(request.group_id)
    return Response(
        member_id=member.id,
        member_epoch=member.holding.epoch,
        heartbeat_interval_ms=config["consumer.heartbeat.interval.ms"],
        assignment=assignment,
    )


def _problem_with(request: Request, version: int) -> str | None:
    epoch = request.member_epoch
    needs_id = version >= _OWN_ID_SINCE or epoch > 0 or epoch == LEAVING_EPOCH
    if needs_id and not request.member_id.strip():
        return "The member id is empty."
    texts = {"group": request.group_id, "instance": request.instance_id, "rack": request.rack_id}
    for name, text in texts.items():
        if text is not None and not text.strip():
            return f"The {name} id is empty."
    if epoch == _JOINING_EPOCH:
        if request.rebalance_timeout_ms == _UNCHANGED_TIMEOUT:
            return "A member that joins must give its rebalance timeout."
        if request.topic_partitions != []:
            return "A member that joins must report an empty list of partitions."
        if not _has_subscription(request):
            return "A member that joins must subscribe to topic names or to a pattern."
    if epoch == AWAY_EPOCH and request.instance_id is None:
        return "Only a member with an instance id can leave for a while."
    return f"The member epoch {epoch} is invalid." if epoch < AWAY_EPOCH else None


def _has_subscription(request: Request) -> bool:
    return request.subscribed_topic_names is not None or request.subscribed_topic_regex is not None


def _is_complete(request: Request) -> bool:
    """A client sends every field after an error, when it may have missed a response."""
    return (
        request.rebalance_timeout_ms != _UNCHANGED_TIMEOUT
        and request.topic_partitions is not None
        and _has_subscription(request)
    )


def _find(step: Step, request: Request) -> ConsumerGroup:
    group = step.table.find(request.group_id)
    if isinstance(group, ClassicGroup):
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group.id} is not a consumer group.")
    return group


def _leave(step: Step, request: Request) -> Response:
    group = _find(step, request)
    member = group.identify(request.member_id, request.instance_id)
    if request.member_epoch == AWAY_EPOCH:
        departure.step_away(step, group, member)
    else:
        departure.remove(step, group, [member.id])
    return Response(member_id=member.id, member_epoch=request.member_epoch)


def _group_to_join(step: Step, group_id: str) -> PendingGroup:
    step.table.refuse_share(group_id)
    group = step.table.groups.get(group_id) or ConsumerGroup(group_id)
    return upgrade(step, group) if isinstance(group, ClassicGroup) else PendingGroup(step, group)


def _joining_member(pending: PendingGroup, request: Request) -> Member:
    pending.check_room(request.member_id, request.instance_id)
    member_id = request.member_id or uuid_to_text(pending.step.table.new_uuid())
    previous = pending.group.static_member(request.instance_id)
    if previous is None:
        return pending.group.members.get(member_id) or Member(member_id)
    if previous.holding.epoch != AWAY_EPOCH and not previous.is_classic:
        if previous.id == member_id:  # it missed the reply, or was fenced and starts again
            return previous
        message = f"Instance id {request.instance_id} still belongs to member {previous.id}."
        raise KafkaError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
    return pending.replace(previous, member_id)


def _recognise(group: ConsumerGroup, request: Request, reported: Set[Partition] | None) -> Member:
    member = group.identify(request.member_id, request.instance_id)
    epoch, holding = request.member_epoch, member.holding
    missed_one_response = (
        epoch == holding.previous_epoch < holding.epoch
        and reported is not None
        and reported <= holding.assigned.keys()
    )
    if epoch != holding.epoch and not missed_one_response:
        message = (
            f"The member is at epoch {holding.epoch}, not {epoch}."
            " It must give up its partitions and join again."
        )
        raise KafkaError(ErrorCode.FENCED_MEMBER_EPOCH, message)
    return member


def _profile(known: ProfileValue, request: Request, caller: Caller) -> ProfileValue:
    """A request leaves out what has not changed."""
    names, timeout_ms = request.subscribed_topic_names, request.rebalance_timeout_ms
    return ProfileValue(
        _updated(known.instance_id, request.instance_id),
        _updated(known.rack_id, request.rack_id),
        caller.client_id,
        caller.client_host,
        known.topic_names if names is None else sorted(set(names)),
        _updated(known.pattern, request.subscribed_topic_regex),
        known.rebalance_timeout_ms if timeout_ms == _UNCHANGED_TIMEOUT else timeout_ms,
        _updated(known.assignor, request.server_assignor),
        classic=None,
    )


def _updated(known: T, sent: T | None) -> T:
    return known if sent is None else sent
