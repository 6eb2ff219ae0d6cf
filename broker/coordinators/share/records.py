"""The records of `__share_group_state`, in Kafka's formats.

We write only snapshots, each of which replaces the last, so that the topic can be compacted.
"""

# ruff: noqa: RUF012  (msgspec gives each instance its own empty list)

from typing import Annotated, ClassVar

from msgspec.structs import replace

from broker.coordinators.groups.records import Key, Value
from protocol.codec import Int32, Int64, Tag, Uuid
from protocol.codec.declare import FIRST_OWN_TAG
from protocol.messages.read_share_group_state import StateBatch

NO_OFFSET = -1  # the group's share.auto.offset.reset has yet to be applied


class Snapshot(Value):
    snapshot_epoch: Int32 = 0
    state_epoch: Int32 = 0
    leader_epoch: Int32 = 0
    start_offset: Int64 = NO_OFFSET
    delivery_complete_count: Annotated[Int32, Tag(0)] = -1
    create_timestamp: Int64 = 0
    write_timestamp: Int64 = 0
    state_batches: list[StateBatch] = []
    sequence: Annotated[Int64, Tag(FIRST_OWN_TAG)] = 0  # of the write, within its state epoch
    dead_count: Annotated[Int64, Tag(FIRST_OWN_TAG + 1)] = 0
    written_in_epoch: Annotated[Int32, Tag(FIRST_OWN_TAG + 2)] = -1  # the partition's leader epoch


class SnapshotKey(Key):
    TYPE = 0
    VALUE = Snapshot

    topic_id: Uuid
    partition: Int32


class Update(Value):
    """Kafka writes these between its snapshots."""

    snapshot_epoch: Int32 = 0
    leader_epoch: Int32 = 0
    start_offset: Int64 = NO_OFFSET
    delivery_complete_count: Annotated[Int32, Tag(0)] = -1
    state_batches: list[StateBatch] = []

    TYPE: ClassVar[int] = 1  # of its key, which is otherwise a snapshot's

    def applied_to(self, state: Snapshot) -> Snapshot:
        start = max(self.start_offset, state.start_offset)
        batches = [each for each in state.state_batches if each.last_offset >= start]
        for new in self.state_batches:
            before = [
                replace(each, last_offset=min(each.last_offset, new.first_offset - 1))
                for each in batches
                if each.first_offset < new.first_offset
            ]
            after = [
                replace(each, first_offset=max(each.first_offset, new.last_offset + 1))
                for each in batches
                if each.last_offset > new.last_offset
            ]
            batches = [*before, new, *after]
        return replace(state, start_offset=start, state_batches=batches)
