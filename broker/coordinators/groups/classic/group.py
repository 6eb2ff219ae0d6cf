"""A classic group's state.

Only finished rebalances are stored, so this state runs ahead of the log: a step changes it, and
then writes down the result. Records build it only when the partition is loaded.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Self

from broker.coordinators.groups.embedded import CONSUMER, read_topic_names
from broker.coordinators.groups.records import (
    ClassicGroupKey,
    ClassicGroupValue,
    StoredClassicMember,
    change,
)
from broker.coordinators.groups.voting import most_voted
from broker.coordinators.runtime.machine import Change
from protocol.errors import ErrorCode, KafkaError, MalformedMessage

Waiter = Callable[[Any], object]  # takes the response to a parked request


class Phase(StrEnum):
    EMPTY = "Empty"
    JOINING = "PreparingRebalance"
    SYNCING = "CompletingRebalance"
    STABLE = "Stable"


@dataclass(slots=True)
class ClassicMember:
    id: str
    instance_id: str | None
    client_id: str
    client_host: str
    rebalance_timeout_ms: int
    session_timeout_ms: int
    protocols: dict[str, bytes]  # the metadata for each, the favourite first
    assignment: bytes = b""
    is_new: bool = False  # has not been through a join phase yet


@dataclass(slots=True)
class InitialDelay:
    """An empty group waits for more members for as long as they keep coming."""

    remaining_ms: int
    member_arrived: bool = False


@dataclass(slots=True, eq=False)
class ClassicGroup:
    TYPE: ClassVar[str] = "classic"

    id: str
    state_timestamp: int = -1
    state: Phase = Phase.EMPTY
    protocol_type: str | None = None  # None in a group that only stores offsets
    protocol: str | None = None
    generation: int = 0
    leader: str | None = None
    members: dict[str, ClassicMember] = field(default_factory=dict)
    instances: dict[str, str] = field(default_factory=dict)  # member ids by instance id
    invited: set[str] = field(default_factory=set)  # were given an id, and have yet to use it
    joining: dict[str, Waiter] = field(default_factory=dict)
    syncing: dict[str, Waiter] = field(default_factory=dict)
    unsynced: set[str] = field(default_factory=set)
    initial_delay: InitialDelay | None = None
    topic_names: frozenset[str] | None = None  # None where the subscriptions cannot be read
    _supporters: Counter[str] = field(default_factory=Counter)

    @classmethod
    def from_record(cls, group_id: str, value: ClassicGroupValue) -> Self:
        group = cls(
            group_id,
            value.state_timestamp,
            Phase.STABLE if value.members else Phase.EMPTY,
            value.protocol_type or None,
            value.protocol,
            value.generation,
            value.leader,
        )
        for stored in value.members:
            rebalance_ms, session_ms = stored.rebalance_timeout_ms, stored.session_timeout_ms
            group.add(
                ClassicMember(
                    stored.member_id,
                    stored.instance_id,
                    stored.client_id,
                    stored.client_host,
                    session_ms if rebalance_ms == -1 else rebalance_ms,
                    session_ms,
                    {value.protocol or "": stored.subscription},
                    stored.assignment,
                )
            )
        group.read_subscriptions()
        return group

    def to_record(self) -> ClassicGroupValue:
        members = [
            StoredClassicMember(
                member.id,
                member.instance_id,
                member.client_id,
                member.client_host,
                member.rebalance_timeout_ms,
                member.session_timeout_ms,
                self.metadata_of(member),
                member.assignment,
            )
            for member in self.members.values()
        ]
        return ClassicGroupValue(
            self.protocol_type or "",
            self.generation,
            self.protocol,
            self.leader,
            self.state_timestamp,
            members,
        )

    def tombstones(self) -> list[Change]:
        return [change(ClassicGroupKey(self.id), None)]

    @property
    def is_empty(self) -> bool:
        return self.state is Phase.EMPTY

    @property
    def has_consumers(self) -> bool:
        return self.protocol_type == CONSUMER

    def enter(self, state: Phase, wall_ms: int) -> None:
        self.state = state
        self.state_timestamp = wall_ms

    def add(self, member: ClassicMember) -> None:
        self.members[member.id] = member
        self._supporters.update(member.protocols.keys())
        self.invited.discard(member.id)
        if member.instance_id is not None:
            self.instances[member.instance_id] = member.id
        if self.leader is None:
            self.leader = member.id

    def remove(self, member: ClassicMember) -> None:
        del self.members[member.id]
        self._supporters -= Counter(member.protocols.keys())
        self.unsynced.discard(member.id)
        if member.instance_id is not None:
            del self.instances[member.instance_id]
        if self.leader == member.id:
            self.leader = next(iter(self.members), None)

    def set_protocols(self, member: ClassicMember, protocols: dict[str, bytes]) -> None:
        self._supporters -= Counter(member.protocols.keys())
        self._supporters.update(protocols.keys())
        member.protocols = protocols

    def identify(self, member_id: str, instance_id: str | None) -> ClassicMember:
        if instance_id is not None:
            if instance_id not in self.instances:
                raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
            if self.instances[instance_id] != member_id:
                raise KafkaError(ErrorCode.FENCED_INSTANCE_ID)
        member = self.members.get(member_id)
        if member is None:
            raise KafkaError(ErrorCode.UNKNOWN_MEMBER_ID)
        return member

    def identify_in(
        self, generation: int, member_id: str, instance_id: str | None
    ) -> ClassicMember:
        member = self.identify(member_id, instance_id)
        if generation != self.generation:
            raise KafkaError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def accepts(self, protocol_type: str, names: list[str]) -> bool:
        if self.state is Phase.EMPTY:
            return bool(protocol_type and names)
        return protocol_type == self.protocol_type and self._first_shared(names) is not None

    def elect_protocol(self) -> str | None:
        votes = (self._first_shared(member.protocols) for member in self.members.values())
        return most_voted(votes)

    def metadata_of(self, member: ClassicMember) -> bytes:
        # In mid-rebalance a member may not know the protocol of the generation that is ending.
        favourite = next(iter(member.protocols.values()))
        return (
            favourite if self.protocol is None else member.protocols.get(self.protocol, favourite)
        )

    def rebalance_timeout_ms(self) -> int:
        return max((0, *(member.rebalance_timeout_ms for member in self.members.values())))

    def topics_of(self, *members: ClassicMember) -> frozenset[str] | None:
        """What they subscribe to, or None where that cannot be read."""
        if self.has_consumers:
            with suppress(MalformedMessage):
                return frozenset(
                    name
                    for member in members
                    for name in read_topic_names(self.metadata_of(member))
                )
        return None

    def read_subscriptions(self) -> None:
        self.topic_names = self.topics_of(*self.members.values())

    def subscribed_to(self, topic: str) -> bool:
        if self.topic_names is None:
            return self.has_consumers
        return topic in self.topic_names

    def _first_shared(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if self._supporters[name] == len(self.members)), None)
