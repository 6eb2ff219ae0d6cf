"""ShareGroupHeartbeat, with which a member joins, stays, learns its assignment and leaves."""

import zlib
from collections.abc import Iterable

from broker.coordinators.groups.records import (
    ShareHoldingKey,
    ShareHoldingValue,
    ShareProfileKey,
    ShareProfileValue,
    TargetTopic,
    change,
)
from broker.coordinators.groups.share.administration import find_or_new
from broker.coordinators.groups.share.group import ShareGroup, ShareMember, assign
from broker.coordinators.groups.table import Caller, Step
from broker.coordinators.groups.timers import Timeout
from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.share_group_heartbeat import Assignment, TopicPartitions
from protocol.messages.share_group_heartbeat import ShareGroupHeartbeatRequest as Request
from protocol.messages.share_group_heartbeat import ShareGroupHeartbeatResponse as Response

JOINING_EPOCH, LEAVING_EPOCH = 0, -1
MAX_MEMBER_ID_LENGTH = 36


def check_member_id(member_id: str | None) -> str:
    if not member_id or len(member_id) > MAX_MEMBER_ID_LENGTH:
        message = f"A member id has from 1 to {MAX_MEMBER_ID_LENGTH} characters."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    return member_id


def check_request(request: Request) -> None:
    texts = {"member": request.member_id, "group": request.group_id, "rack": request.rack_id}
    for name, text in texts.items():
        if text is not None and not text.strip():
            raise KafkaError(ErrorCode.INVALID_REQUEST, f"The {name} id is empty.")
    if request.member_epoch == JOINING_EPOCH and not request.subscribed_topic_names:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "A member that joins must name its topics.")
    if request.member_epoch < LEAVING_EPOCH:
        message = f"The member epoch {request.member_epoch} is invalid."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)


def heartbeat(step: Step, request: Request, caller: Caller) -> Response:
    member_id, names = request.member_id, request.subscribed_topic_names
    group, member = _identify(step, request)
    if request.member_epoch == LEAVING_EPOCH:
        remove(step, group, member_id)
        return Response(member_id=member_id, member_epoch=LEAVING_EPOCH)

    known, image = member.profile, step.table.image()
    profile = ShareProfileValue(
        known.rack_id if request.rack_id is None else request.rack_id,
        caller.client_id,
        caller.client_host,
        known.topic_names if names is None else sorted(set(names)),
    )
    subscriptions = {id_: each.profile.topic_names for id_, each in group.members.items()}
    subscriptions[member_id] = profile.topic_names
    epoch, topics_hash = group.epoch, _hash(set().union(*subscriptions.values()), image)
    if profile.topic_names != known.topic_names or topics_hash != group.topics_hash:
        epoch = epoch + 1
        step.changes.append(group.epoch_change(epoch, topics_hash))
    if profile != known:
        step.changes.append(change(ShareProfileKey(group.id, member_id), profile))

    holding = member.holding
    if holding.epoch != epoch:
        assigned = assign(member_id, subscriptions, image)
        topics = [TargetTopic(*entry) for entry in assigned.items()]
        holding = ShareHoldingValue(epoch, holding.epoch, assigned=topics)
        step.changes.append(change(ShareHoldingKey(group.id, member_id), holding))
        counts = {id_: len(image.topics_by_id[id_].partitions) for id_ in assigned}
        places = {(id_, index) for id_, count in counts.items() for index in range(count)}
        if not places <= group.places:
            step.changes.append(group.places_change(places | set(group.places), image))

    renew_session(step, group.id, member_id)
    interval_ms = image.group_config(group.id)["share.heartbeat.interval.ms"]
    response = Response(member_id=member_id, member_epoch=epoch, heartbeat_interval_ms=interval_ms)
    may_have_missed = names is not None or request.member_epoch != member.holding.epoch
    if may_have_missed or holding.assigned != member.holding.assigned:
        response.assignment = Assignment(
            [TopicPartitions(each.topic_id, each.partitions) for each in holding.assigned]
        )
    return response


def remove(step: Step, group: ShareGroup, member_id: str) -> None:
    """Its locks are the leaders' business, and end with its sessions there."""
    step.changes += [
        change(ShareHoldingKey(group.id, member_id), None),
        change(ShareProfileKey(group.id, member_id), None),
        group.epoch_change(group.epoch + 1, group.topics_hash),
    ]
    step.table.timers.cancel((Timeout.SHARE_SESSION, group.id, member_id))
    step.if_unwritten(lambda repair: renew_session(repair, group.id, member_id))


def renew_session(step: Step, group_id: str, member_id: str) -> None:
    timeout_ms = step.table.image().group_config(group_id)["share.session.timeout.ms"]
    step.start((Timeout.SHARE_SESSION, group_id, member_id), timeout_ms)


def _identify(step: Step, request: Request) -> tuple[ShareGroup, ShareMember]:
    epoch, member_id = request.member_epoch, request.member_id
    if epoch == JOINING_EPOCH:
        group, most = find_or_new(step, request.group_id), step.table.settings.group_share_max_size
        if member_id not in group.members and len(group.members) >= most:
            message = f"The group has {most} members, which is group.share.max.size."
            raise KafkaError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
        return group, group.members.get(member_id) or ShareMember()
    group = step.table.find_share(request.group_id)
    if not (member := group.members.get(member_id)):
        raise KafkaError(
            ErrorCode.UNKNOWN_MEMBER_ID, f"Group {group.id} has no member {member_id}."
        )
    if epoch not in (LEAVING_EPOCH, member.holding.epoch, member.holding.previous_epoch):
        message = f"The member is at epoch {member.holding.epoch}, not {epoch}. It must join again."
        raise KafkaError(ErrorCode.FENCED_MEMBER_EPOCH, message)
    return group, member


def _hash(names: Iterable[str], image: Image) -> int:
    topics = (image.topics[name] for name in sorted(names) if name in image.topics)
    return zlib.crc32(b"".join(each.id + len(each.partitions).to_bytes(4) for each in topics))
