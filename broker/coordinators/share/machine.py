"""The state machine of one partition of `__share_group_state`.

A leader that reads a state raises its epoch, and so fences whoever had it before.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from broker.coordinators.groups.records import change, decode_value
from broker.coordinators.runtime.machine import Change, Now, Outcome
from broker.coordinators.share.records import Snapshot, SnapshotKey, Update
from broker.metadata.image import Image
from protocol.codec import decoder
from protocol.errors import ErrorCode, KafkaError, MalformedMessage
from protocol.messages import delete_share_group_state as delete
from protocol.messages import initialize_share_group_state as initialize
from protocol.messages import read_share_group_state as read
from protocol.messages import write_share_group_state as write
from protocol.records.markers import Marker
from protocol.records.record import Record
from protocol.uuids import uuid_to_text

log = structlog.get_logger()

ONLY_LOOKING = -1  # as a reader's leader epoch
_EPOCH_MASK = 2**31 - 1


class ShareKey(NamedTuple):
    """Names a share-partition: one group's view of one partition."""

    group_id: str
    topic_id: bytes
    partition: int

    def __str__(self) -> str:
        """As Kafka spells it to find the coordinator."""
        return f"{self.group_id}:{uuid_to_text(self.topic_id)}:{self.partition}"


class ShareMachine:
    def __init__(self, image: Callable[[], Image]) -> None:
        self._image = image
        self._states: dict[ShareKey, Snapshot] = {}

    def initialize(
        self, key: ShareKey, asked: initialize.PartitionData, now: Now
    ) -> Outcome[initialize.PartitionResult]:
        result, known = initialize.PartitionResult(key.partition), self._states.get(key)
        if known and asked.if_absent:
            return Outcome(result)
        if key.topic_id not in self._image().topics_by_id:  # `sweep` would take it for a leftover
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        state = Snapshot(
            state_epoch=_next_epoch(known) if known else asked.state_epoch,
            start_offset=asked.start_offset,
            create_timestamp=now.real_ms,
        )
        return Outcome(result, [_stored(key, state, now)])

    def read(
        self, key: ShareKey, asked: read.PartitionData, now: Now
    ) -> Outcome[read.PartitionResult]:
        state, changes = self._find(key), []
        if asked.leader_epoch != ONLY_LOOKING:
            image = self._image()
            topic = image.topics_by_id.get(key.topic_id)
            current = topic and image.partition_state(topic.name, key.partition)
            if current and asked.leader_epoch < current.leader_epoch:
                raise KafkaError(ErrorCode.FENCED_LEADER_EPOCH)
            epoch = _next_epoch(state)
            state = replace(state, state_epoch=epoch, leader_epoch=asked.leader_epoch, sequence=0)
            changes.append(_stored(key, state, now))
        result = read.PartitionResult(
            key.partition,
            state_epoch=state.state_epoch,
            start_offset=state.start_offset,
            state_batches=state.state_batches,
            dead_count=state.dead_count,
            written_in_epoch=state.written_in_epoch,
        )
        return Outcome(result, changes)

    def write(
        self, key: ShareKey, asked: write.PartitionData, now: Now
    ) -> Outcome[write.PartitionResult]:
        """The request holds the whole state, and not only what has changed."""
        known = self._find(key)
        if asked.state_epoch != known.state_epoch or asked.sequence <= known.sequence:
            raise KafkaError(ErrorCode.FENCED_STATE_EPOCH)
        state = replace(
            known,
            start_offset=asked.start_offset,
            delivery_complete_count=asked.delivery_complete_count,
            state_batches=asked.state_batches,
            sequence=asked.sequence,
            dead_count=asked.dead_count,
            written_in_epoch=asked.leader_epoch,
        )
        return Outcome(write.PartitionResult(key.partition), [_stored(key, state, now)])

    def delete(
        self, key: ShareKey, asked: delete.PartitionData, now: Now
    ) -> Outcome[delete.PartitionResult]:
        changes = [_tombstone(key)] if key in self._states else []
        return Outcome(delete.PartitionResult(key.partition), changes)

    def snapshot_all(self, now: Now) -> Outcome[None]:
        changes = [_stored(key, state, now) for key, state in self._states.items()]
        return Outcome(None, changes, divisible=True)

    def replay(self, record: Record, producer_id: int) -> None:
        stored_key = record.key or b""
        if (kind := int.from_bytes(stored_key[:2])) not in (SnapshotKey.TYPE, Update.TYPE):
            return
        try:
            named = decoder(SnapshotKey, 0)(memoryview(stored_key), 2)
            key = ShareKey(named.group_id, named.topic_id, named.partition)
            if kind == Update.TYPE:
                if record.value and (state := self._states.get(key)):
                    self._states[key] = decode_value(Update, record.value).applied_to(state)
            elif record.value is None:
                self._states.pop(key, None)
            else:
                self._states[key] = decode_value(Snapshot, record.value)
        except MalformedMessage as error:
            log.warning("share state skipped", offset=record.offset, cause=str(error))

    def replay_marker(self, producer_id: int, marker: Marker) -> None:
        """No transaction writes here."""

    def resume(self, now: Now) -> None:
        """Nothing here has a timeout."""

    def next_deadline(self) -> int | None:
        return None

    def expire(self, now: Now) -> Outcome[None]:
        return Outcome(None)

    def sweep(self, now: Now) -> Sequence[Change]:
        topics = self._image().topics_by_id
        return [_tombstone(key) for key in self._states if key.topic_id not in topics]

    def _find(self, key: ShareKey) -> Snapshot:
        if key not in self._states:
            message = "The group has not been assigned the partition."
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        return self._states[key]


def _next_epoch(state: Snapshot) -> int:
    return (state.state_epoch + 1) & _EPOCH_MASK


def _stored(key: ShareKey, state: Snapshot, now: Now) -> Change:
    return change(SnapshotKey(*key), replace(state, write_timestamp=now.real_ms))


def _tombstone(key: ShareKey) -> Change:
    return change(SnapshotKey(*key), None)
