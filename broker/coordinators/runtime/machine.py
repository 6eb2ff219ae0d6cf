"""What a coordinator's state machine looks like to the code that runs it.

A machine does no I/O and reads no clock. Its operations decide, and return an `Outcome`. Its
durable state changes only when the outcome's records come back through `replay`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from msgspec import Struct

from protocol.errors import KafkaError
from protocol.records.markers import Marker
from protocol.records.record import Record

R = TypeVar("R")


class Now(Struct, frozen=True, gc=False):
    monotonic_ms: int  # for timeouts
    wall_ms: int  # for expiry, and for times that are stored with that purpose; tests can move it
    real_ms: int  # wall time that is never moved


class Change(Struct, frozen=True, gc=False):
    """A record for the internal topic. A value of None is a tombstone."""

    key: bytes
    value: bytes | None


class Producer(NamedTuple):
    id: int
    epoch: int


class Delivery(NamedTuple):
    """A message for somebody other than the caller, such as a member parked in JoinGroup."""

    to: Callable[[Any], object]
    message: object


class Outcome(Struct, Generic[R]):
    """The reply and the deliveries go out once the changes, and all before them, are committed."""

    reply: R
    changes: Sequence[Change] = ()
    deliveries: Sequence[Delivery] = ()
    # The changes belong to this producer's open transaction.
    producer: Producer | None = None
    # The changes may be written in several batches, so there can be any number of them.
    divisible: bool = False
    # What to do instead if the changes cannot be written. By default the error is raised.
    if_unwritten: "Callable[[KafkaError], Outcome[R]] | None" = None


class StateMachine(Protocol):
    def replay(self, record: Record, producer_id: int) -> None:
        """Apply a stored record. The producer id is -1 outside a transaction."""

    def replay_marker(self, producer_id: int, marker: Marker) -> None:
        """Apply the end of a transaction that wrote here."""

    def resume(self, now: Now) -> None:
        """Everything stored has been replayed: start the timeouts."""

    def next_deadline(self) -> int | None:
        """The monotonic time, in ms, at which `expire` next has something to do."""

    def expire(self, now: Now) -> Outcome[None]:
        """Act on the earliest timeout that has passed."""

    def sweep(self, now: Now) -> Sequence[Change]:
        """The tombstones for whatever has outlived its retention. Each may be written alone."""
