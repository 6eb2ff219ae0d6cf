"""The state machine of one partition of `__consumer_offsets`: its records, and its timeouts.

A request is a function of a `Step`: see `membership`, `commits` and `consumer.heartbeat`.
"""

from collections.abc import Callable, Sequence, Set
from typing import Any, TypeVar

import structlog

from broker.coordinators.groups import removal
from broker.coordinators.groups.classic import rebalance
from broker.coordinators.groups.classic.group import ClassicGroup
from broker.coordinators.groups.consumer import departure, sessions
from broker.coordinators.groups.consumer.group import ConsumerGroup
from broker.coordinators.groups.offsets import Commit
from broker.coordinators.groups.records import (
    ClassicGroupKey,
    ClassicGroupValue,
    GroupEpochKey,
    Key,
    OffsetKey,
    ShareEpochKey,
    ShareGroupKey,
    decode_key,
    decode_value,
)
from broker.coordinators.groups.share import heartbeat as share
from broker.coordinators.groups.share.group import ShareGroup
from broker.coordinators.groups.table import GroupTable, Step
from broker.coordinators.groups.timers import Timeout
from broker.coordinators.runtime.machine import Change, Now, Outcome
from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError, MalformedMessage, UnencodableMessage
from protocol.records.markers import Marker
from protocol.records.record import Record

log = structlog.get_logger()

R = TypeVar("R")


class GroupMachine:
    def __init__(self, image: Callable[[], Image], new_uuid: Callable[[], bytes]) -> None:
        self.table = GroupTable(image, new_uuid)
        self._loading = True

    def take(self, decide: Callable[[Step], R], now: Now) -> Outcome[R | KafkaError]:
        """A refusal is a reply too, because others may have to be answered with it."""
        step = Step(self.table, now)
        try:
            return step.finish(decide(step))
        except KafkaError as error:
            return step.fail(error)
        except UnencodableMessage as error:  # a name that is too long for its record
            return step.fail(KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, str(error)))

    def replay(self, record: Record, producer_id: int) -> None:
        self.table.replayed += 1
        key, value = record.key or b"", record.value
        if producer_id < 0 and value and self.table.offsets.overwrite(key, value, record.offset):
            return
        try:
            decoded = decode_key(key)
            if isinstance(decoded, OffsetKey):
                self._replay_offset(decoded, record, producer_id)
            elif isinstance(decoded, ClassicGroupKey):
                self._replay_classic(decoded.group_id, value)
            elif isinstance(decoded, ShareGroupKey):
                self._replay_share(decoded, value)
            elif decoded is not None:
                self._replay_consumer(decoded, value)
        except MalformedMessage as error:
            log.warning("group record skipped", offset=record.offset, cause=str(error))

    def replay_marker(self, producer_id: int, marker: Marker) -> None:
        self.table.offsets.end_transaction(producer_id, marker.committed)

    def resume(self, now: Now) -> None:
        self._loading = False
        step = Step(self.table, now)
        for group_id, _, _ in self.table.offsets:
            self._ensure_group(group_id)
        for group in self.table.groups.values():
            if isinstance(group, ConsumerGroup):
                sessions.restart_all(step, group)
            else:
                rebalance.resume(step, group)
        for share_group in self.table.share_groups.values():
            for member_id in share_group.members:
                share.renew_session(step, share_group.id, member_id)

    def next_deadline(self) -> int | None:
        return self.table.timers.next_deadline()

    def expire(self, now: Now) -> Outcome[Any]:
        return self.take(self._expire, now)

    def sweep(self, now: Now) -> Sequence[Change]:
        return removal.expired(self.table, now.wall_ms)

    def orphaned_offsets(self, topics: Set[str] | None = None) -> Sequence[Change]:
        return removal.orphaned(self.table, topics)

    def _expire(self, step: Step) -> None:
        if timer := self.table.timers.pop_due(step.now.monotonic_ms):
            timeout, group_id, member_id = timer
            # A timer can outlive its group, or the group's time with one protocol.
            group = self.table.groups.get(group_id)
            if timeout is Timeout.SHARE_SESSION:
                share_group = self.table.share_groups.get(group_id)
                if share_group and member_id in share_group.members:
                    share.remove(step, share_group, member_id)
            elif isinstance(group, ClassicGroup):
                rebalance.expire(step, group, timeout, member_id)
            elif group and timeout in sessions.TIMEOUTS and member_id in group.members:
                departure.remove(step, group, [member_id])

    def _ensure_group(self, group_id: str) -> None:
        """Offsets that nobody joined a group for are kept in an empty classic group."""
        if group_id not in self.table.groups:
            self.table.groups[group_id] = ClassicGroup(group_id)

    def _replay_offset(self, key: OffsetKey, record: Record, producer_id: int) -> None:
        if record.value is None:
            self.table.offsets.remove(key)
            return
        commit = Commit(record.key or b"", record.value, record.offset)
        commit.read()  # so that a record in an unknown format is skipped
        self._ensure_group(key.group_id)
        self.table.offsets.put(key, commit, producer_id)

    def _replay_classic(self, group_id: str, value: bytes | None) -> None:
        groups = self.table.groups
        if value is None:
            if isinstance(groups.get(group_id), ClassicGroup):
                del groups[group_id]
        elif self._loading:  # later on, the group is ahead of its records
            stored = decode_value(ClassicGroupValue, value)
            groups[group_id] = ClassicGroup.from_record(group_id, stored)

    def _replay_consumer(self, key: Key, value: bytes | None) -> None:
        groups = self.table.groups
        group = groups.get(key.group_id)
        if value is not None:
            stored = decode_value(key.VALUE, value)
            if not isinstance(group, ConsumerGroup):
                group = groups[key.group_id] = ConsumerGroup(key.group_id)
            group.apply(key, stored)
        elif isinstance(group, ConsumerGroup):
            if isinstance(key, GroupEpochKey):
                del groups[key.group_id]
            else:
                group.apply(key, None)

    def _replay_share(self, key: Key, value: bytes | None) -> None:
        groups = self.table.share_groups
        if value is not None:
            stored = decode_value(key.VALUE, value)
            groups.setdefault(key.group_id, ShareGroup(key.group_id)).apply(key, stored)
        elif isinstance(key, ShareEpochKey):
            groups.pop(key.group_id, None)
        elif key.group_id in groups:
            groups[key.group_id].apply(key, None)
