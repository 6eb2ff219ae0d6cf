"""Committing a group's offsets, and reading them back."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from broker.coordinators.groups.classic.group import ClassicGroup, Phase
from broker.coordinators.groups.classic.rebalance import renew_session
from broker.coordinators.groups.consumer.group import ConsumerGroup, Member
from broker.coordinators.groups.records import (
    OFFSET_VERSION_WITH_EXPIRY,
    OffsetKey,
    OffsetValue,
    encode_bare_offset,
    encode_key,
    encode_value,
)
from broker.coordinators.groups.table import Step
from broker.coordinators.runtime.machine import Change, Producer
from broker.metadata.topics import Topic
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.offset_commit import OffsetCommitRequest
from protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from protocol.records.record import wrap_int64
from protocol.topic_partition import TopicPartition

_KNOWS_EPOCHS_SINCE = 9  # of OffsetCommit
_DEFAULT_RETENTION = -1


class Position(Protocol):
    """A partition's entry in either kind of request."""

    partition_index: int
    committed_offset: int
    committed_leader_epoch: int
    committed_metadata: str | None


Positions = Sequence[tuple[Topic, Sequence[Position]]]
Codes = list[ErrorCode]  # one for each position, in order


class Fetched(NamedTuple):
    place: TopicPartition
    offset: OffsetValue = OffsetValue()
    code: ErrorCode = ErrorCode.NONE


def commit(step: Step, request: OffsetCommitRequest, positions: Positions, version: int) -> Codes:
    group = step.table.groups.get(request.group_id)
    generation = request.generation_id_or_member_epoch
    if group is None:
        step.table.refuse_share(request.group_id)
        if generation >= 0:
            knows = version >= _KNOWS_EPOCHS_SINCE
            raise KafkaError(
                ErrorCode.GROUP_ID_NOT_FOUND if knows else ErrorCode.ILLEGAL_GENERATION
            )
    elif generation < 0 and group.is_empty:
        pass  # an operator, or a consumer that picks its own partitions
    elif isinstance(group, ClassicGroup):
        member = group.identify_in(generation, request.member_id, request.group_instance_id)
        if group.state is Phase.SYNCING:
            raise KafkaError(ErrorCode.REBALANCE_IN_PROGRESS)
        renew_session(step, group, member)
    else:
        consumer = group.identify(request.member_id)
        if not consumer.is_classic and version < _KNOWS_EPOCHS_SINCE:
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        if not _may_commit(consumer, generation, positions):
            raise _stale(consumer)
    return _store(step, request.group_id, positions, request.retention_time_ms)


def commit_in_transaction(
    step: Step, request: TxnOffsetCommitRequest, positions: Positions
) -> Codes:
    group = step.table.groups.get(request.group_id)
    generation, instance_id = request.generation_id_or_member_epoch, request.group_instance_id
    # Older producers cannot say which member they work for.
    is_anonymous = generation < 0 and not request.member_id and instance_id is None
    if group is None:
        step.table.refuse_share(request.group_id)
        if generation >= 0:
            raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
    elif is_anonymous or (generation < 0 and group.is_empty):
        pass
    elif isinstance(group, ClassicGroup):
        group.identify_in(generation, request.member_id, instance_id)
    elif not _may_commit(group.identify(request.member_id), generation, positions):
        raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
    step.producer = Producer(request.producer_id, request.producer_epoch)
    return _store(step, request.group_id, positions, _DEFAULT_RETENTION)


def check_reader(step: Step, group_id: str, member_id: str | None, epoch: int) -> None:
    """Anybody may fetch offsets, but a member that names itself has to be up to date."""
    group = step.table.groups.get(group_id)
    if isinstance(group, ConsumerGroup) and (member_id is not None or epoch >= 0):
        member = group.identify(member_id or "")
        if epoch != member.holding.epoch:
            raise _stale(member)


def fetch(
    step: Step, group_id: str, places: Iterable[TopicPartition] | None, require_stable: bool
) -> list[Fetched]:
    """None asks for every partition that has an offset."""
    table = step.table
    committed = table.offsets.committed(group_id)
    unstable = table.offsets.pending(group_id) if require_stable else ()
    if places is None:
        places = sorted(place for place, _ in table.offsets_of(group_id))

    def look_up(place: TopicPartition) -> Fetched:
        if place in unstable:
            return Fetched(place, code=ErrorCode.UNSTABLE_OFFSET_COMMIT)
        if place in committed and not table.is_orphan(place[0], offset := committed[place].read()):
            return Fetched(place, offset)
        return Fetched(place)

    return [look_up(place) for place in places]


def _may_commit(member: Member, epoch: int, positions: Positions) -> bool:
    """An earlier epoch will do for partitions that the member has had ever since."""
    holding = member.holding
    if epoch >= holding.epoch:
        return epoch == holding.epoch
    held_since = {**holding.revoking, **holding.assigned}
    return all(
        held_since.get((topic.id, position.partition_index), holding.epoch) <= epoch
        for topic, of_topic in positions
        for position in of_topic
    )


def _stale(member: Member) -> KafkaError:
    classic = member.is_classic
    return KafkaError(ErrorCode.ILLEGAL_GENERATION if classic else ErrorCode.STALE_MEMBER_EPOCH)


def _store(step: Step, group_id: str, positions: Positions, retention_ms: int) -> Codes:
    known, codes = step.table.offsets.committed(group_id), []
    for topic, of_topic in positions:
        for position in of_topic:
            index, metadata = position.partition_index, position.committed_metadata
            if metadata and _java_length(metadata) > step.table.settings.offset_metadata_max_bytes:
                codes.append(ErrorCode.OFFSET_METADATA_TOO_LARGE)
                continue
            previous = known.get(TopicPartition(topic.name, index))
            key = previous.key if previous else encode_key(OffsetKey(group_id, topic.name, index))
            step.changes.append(
                Change(key, _value(position, topic, step.now.wall_ms, retention_ms))
            )
            codes.append(ErrorCode.NONE)
    return codes


def _value(position: Position, topic: Topic, now_ms: int, retention_ms: int) -> bytes:
    offset, epoch = position.committed_offset, position.committed_leader_epoch
    if epoch < 0:
        epoch = -1
    if retention_ms != _DEFAULT_RETENTION:
        expiry_ms, version = wrap_int64(now_ms + retention_ms), OFFSET_VERSION_WITH_EXPIRY
    elif position.committed_metadata:
        expiry_ms, version = -1, OffsetValue.WRITTEN_VERSION
    else:
        return encode_bare_offset(offset, epoch, now_ms, topic.id)
    metadata = position.committed_metadata or ""
    return encode_value(OffsetValue(offset, epoch, metadata, now_ms, expiry_ms, topic.id), version)


def _java_length(text: str) -> int:
    """The limit's name says bytes, but Kafka counts UTF-16 units."""
    return len(text.encode("utf-16-be", "surrogatepass")) // 2
