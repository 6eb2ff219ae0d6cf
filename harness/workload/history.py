"""What the clients were told, and what the logs hold in the end."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

KEPT, EXPIRING, COMPACTED = "kept", "expiring", "compacted"
COPIES = "copies"  # of KEPT, made by a consume-transform-produce loop


class Place(NamedTuple):
    topic: str
    partition: int


class Outcome(Enum):
    UNKNOWN = "may or may not be in the log"
    PROMISED = "acknowledged, and committed if in a transaction"
    ABORTED = "in a transaction that was never asked to commit"


@dataclass
class Write:
    """A key belongs to one writer, whose writes are numbered in the order of sending."""

    writer: str
    number: int
    place: Place
    key: bytes
    tombstone: bool = False
    transaction: int | None = None
    outcome: Outcome = Outcome.UNKNOWN
    offset: int | None = None  # librdkafka gives none if a later record's success implies this one

    @property
    def id(self):
        return f"{self.writer}/{self.number}"


class Entry(NamedTuple):
    """A record as it was read. `id` is that of its write."""

    offset: int
    id: str
    key: bytes | None = None
    value: bytes | None = None


@dataclass
class Stretch:
    """What one member read from one partition between two rebalances."""

    group: str
    place: Place
    committed: int = 0  # the group's acknowledged offset when it began
    entries: list[Entry] = field(default_factory=list)


@dataclass
class Delivery:
    """A record that a member of the share group got. Times are monotonic."""

    place: Place
    entry: Entry
    asked: float  # not later than the broker gave it out
    accepted: float | None = None  # when the broker confirmed that
    offered: bool = False  # it was to be accepted, whatever came of that


class Log(NamedTuple):
    """The committed records of a partition."""

    start: int
    entries: list[Entry]


@dataclass
class History:
    writes: list[Write] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)
    logs: dict[Place, Log] = field(default_factory=dict)  # as a consumer reads them
    replicas: dict[int, dict[Place, Log]] = field(default_factory=dict)  # from each broker's files


def value_of(write_id):
    return write_id.encode().ljust(100, b".")
