"""Everything that one partition of `__consumer_offsets` holds, and one step taken on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from broker.config.settings import Settings
from broker.coordination.machine import Change, Delivery, Now, Outcome
from broker.groups.classic.group import ClassicGroup, Waiter
from broker.groups.consumer.group import ConsumerGroup
from broker.groups.offsets import Offsets
from broker.groups.timers import Timer, Timers
from broker.metadata.image import Image
from protocol.errors import KafkaError

Group = ClassicGroup | ConsumerGroup
R = TypeVar("R")


class Caller(NamedTuple):
    client_id: str
    client_host: str
    version: int  # of the request


@dataclass(slots=True)
class GroupTable:
    settings: Settings
    image: Callable[[], Image]
    new_uuid: Callable[[], bytes]
    groups: dict[str, Group] = field(default_factory=dict)
    offsets: Offsets = field(default_factory=Offsets)
    timers: Timers = field(default_factory=Timers)


class Step:
    """Collects what one request or timeout writes, and whom it answers."""

    def __init__(self, table: GroupTable, now: Now) -> None:
        self.table = table
        self.now = now
        self.changes: list[Change] = []
        self._deliveries: list[Delivery] = []
        self._repairs: list[Callable[[Step], None]] = []

    def answer(self, waiter: Waiter, response: object) -> None:
        self._deliveries.append(Delivery(waiter, response))

    def start(self, timer: Timer, duration_ms: int) -> None:
        self.table.timers.set(timer, self.now.monotonic_ms + duration_ms)

    def if_unwritten(self, repair: Callable[["Step"], None]) -> None:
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

    def finish(self, reply: R) -> Outcome[R]:
        """The reply is None, or a response that has an error code."""

        def fail(error: KafkaError) -> Outcome[R]:
            repair_step = Step(self.table, self.now)
            for waiter, response in self._deliveries:
                repair_step.answer(waiter, _failed(response, error))
            for repair in reversed(self._repairs):
                repair(repair_step)
            return Outcome(_failed(reply, error), deliveries=repair_step._deliveries)

        return Outcome(reply, self.changes, self._deliveries, if_unwritten=fail)


def _failed(response: Any, error: KafkaError) -> Any:
    return None if response is None else type(response)(error_code=error.code)
