"""The groups and offsets of one partition of `__consumer_offsets`, and changes to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from broker.config.settings import Settings
from broker.coordinators.groups.classic.group import ClassicGroup, Waiter
from broker.coordinators.groups.consumer.group import ConsumerGroup
from broker.coordinators.groups.offsets import Offsets
from broker.coordinators.groups.records import OffsetValue
from broker.coordinators.groups.share.group import ShareGroup
from broker.coordinators.groups.timers import Timer, Timers
from broker.coordinators.runtime.machine import Change, Delivery, Now, Outcome, Producer
from broker.metadata.image import Image
from protocol.errors import ErrorCode, KafkaError
from protocol.topic_partition import TopicPartition
from protocol.uuids import ZERO_UUID

Group = ClassicGroup | ConsumerGroup
R = TypeVar("R")


class Caller(NamedTuple):
    client_id: str
    address: str
    version: int  # of the request

    @property
    def client_host(self) -> str:
        return f"/{self.address}"  # as Java prints an address, which Kafka's tools show


@dataclass(slots=True)
class GroupTable:
    image: Callable[[], Image]
    new_uuid: Callable[[], bytes]
    groups: dict[str, Group] = field(default_factory=dict)
    share_groups: dict[str, ShareGroup] = field(default_factory=dict)  # no id is in both
    offsets: Offsets = field(default_factory=Offsets)
    timers: Timers = field(default_factory=Timers)
    replayed: int = 0  # how many records

    @property
    def settings(self) -> Settings:
        return self.image().config.settings

    def find(self, group_id: str) -> Group:
        self.refuse_share(group_id)
        if group_id not in self.groups:
            raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} not found.")
        return self.groups[group_id]

    def find_share(self, group_id: str) -> ShareGroup:
        if group_id not in self.share_groups:
            problem = "is not a share group" if group_id in self.groups else "not found"
            raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} {problem}.")
        return self.share_groups[group_id]

    def refuse_share(self, group_id: str) -> None:
        if group_id in self.share_groups:
            raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is a share group.")

    def is_orphan(self, topic_name: str, offset: OffsetValue) -> bool:
        """Whether the offset's topic is gone, even if another has taken its name."""
        topic = self.image().topics.get(topic_name)
        return topic is None or offset.topic_id not in (topic.id, ZERO_UUID)

    def offsets_of(self, group_id: str) -> Iterator[tuple[TopicPartition, OffsetValue]]:
        for place, commit in self.offsets.committed(group_id).items():
            if not self.is_orphan(place[0], offset := commit.read()):
                yield place, offset


class Step(Struct):
    """Collects what one request or timeout writes, and whom it answers."""

    table: GroupTable
    now: Now
    changes: list[Change] = []
    producer: Producer | None = None  # whose transaction the changes belong to
    divisible: bool = False  # the changes need not be written in one batch
    _deliveries: list[Delivery] = []
    _repairs: list[Callable[["Step"], None]] = []
    _replayed_before: int = 0

    def __post_init__(self) -> None:
        self._replayed_before = self.table.replayed

    def answer(self, waiter: Waiter, response: object) -> None:
        self._deliveries.append(Delivery(waiter, response))

    def start(self, timer: Timer, duration_ms: int) -> None:
        self.table.timers.set(timer, self.now.monotonic_ms + duration_ms)

    def if_unwritten(self, repair: Callable[["Step"], None]) -> None:
        """Say how to take back what ran ahead of the records. A repair cannot write."""
        self._repairs.append(repair)

    def install(self, group: ClassicGroup) -> None:
        """Put a classic group in place, ahead of the records that say so."""
        groups = self.table.groups
        previous = groups.get(group.id)
        groups[group.id] = group

        def restore(_: Step) -> None:
            if previous is None:
                del groups[group.id]
            else:
                groups[group.id] = previous

        self.if_unwritten(restore)

    def finish(self, reply: R) -> Outcome[R | KafkaError]:
        return Outcome(
            reply, self.changes, self._deliveries, self.producer, self.divisible, self.fail
        )

    def fail(self, error: KafkaError) -> Outcome[Any]:
        """The error becomes the reply, also for those who were about to hear of a success."""
        if error.code == ErrorCode.MESSAGE_TOO_LARGE:  # not an answer that these clients know
            error = KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, error.message)
        repairs = Step(self.table, self.now)
        for waiter, response in self._deliveries:
            repairs.answer(waiter, _failed(response, error))
        if self.table.replayed == self._replayed_before:
            for repair in reversed(self._repairs):
                repair(repairs)
        return Outcome(error, deliveries=repairs._deliveries)


def _failed(response: Any, error: KafkaError) -> Any:
    return response if response.error_code else type(response)(error_code=error.code)
