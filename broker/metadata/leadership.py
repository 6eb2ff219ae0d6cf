"""How a partition's leader and in-sync set may change: pure functions from state to state.

They keep one promise. Whatever is below a high watermark is on every replica in `in_sync` and in
`eligible`, and only such a replica becomes the leader while one may still come back.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from broker.metadata.topics import NO_LEADER, PartitionState, Replicas
from protocol.errors import ErrorCode, KafkaError


class Position(NamedTuple):
    """Where a replica's log ends. The greater of two holds the later history."""

    epoch: int
    end_offset: int


class Conditions(Struct, frozen=True):
    """What a decision about one partition rests on, besides its state."""

    running: Collection[int]
    leaving: Collection[int] = ()  # of those running
    min_in_sync: int = 1
    unclean: bool = False  # whether any replica may lead rather than none
    positions: Mapping[int, Position] = {}  # reported since the partition lost its leader

    def can_lead(self, replica: int) -> bool:
        return replica in self.running and replica not in self.leaving


def settle(state: PartitionState, conditions: Conditions) -> PartitionState:
    """The controller's decision. Returns `state` itself if all is as it should be."""
    in_sync = [replica for replica in state.in_sync if conditions.can_lead(replica)]
    if not in_sync and state.leader in conditions.running:
        in_sync = [state.leader]  # it is leaving, and nobody can take over
    new = _with_leader(_with_in_sync(state, in_sync, conditions.min_in_sync), conditions)
    return _successor(state, _reassigned_if_ready(new, conditions))


def with_followers(
    state: PartitionState, joining: set[int], lagging: set[int], min_in_sync: int
) -> PartitionState:
    """The leader's decision. It is always a new version, which voids any earlier proposal."""
    in_sync = [
        r for r in state.replicas if r in joining or (r in state.in_sync and r not in lagging)
    ]
    return replace(_with_in_sync(state, in_sync, min_in_sync), version=state.version + 1)


def distrust(
    state: PartitionState, replica: int, conditions: Conditions, emptied: bool
) -> PartitionState:
    """A replica's own decision when it may have lost records, or has lost them all."""
    in_sync = [other for other in state.in_sync if other != replica and other in conditions.running]
    new = _with_in_sync(state, in_sync, conditions.min_in_sync)
    suspect = _without(new.suspect, [replica])
    if not emptied and replica in (*new.eligible, *new.suspect):
        suspect += (replica,)
    new = replace(new, eligible=_without(new.eligible, [replica]), suspect=suspect)
    if new.leader not in in_sync:
        new = replace(new, leader=_first_in_sync(new))
    # Even if nothing else changes, a decision that rests on its old report must not land.
    return _successor(state, replace(new, version=state.version + 1))


def prefer(state: PartitionState, conditions: Conditions) -> PartitionState:
    preferred = state.replicas[0]
    if state.leader == preferred:
        raise KafkaError(ErrorCode.ELECTION_NOT_NEEDED)
    if preferred not in state.in_sync or not conditions.can_lead(preferred):
        raise KafkaError(ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE)
    return _successor(state, replace(state, leader=preferred))


def hand_over(state: PartitionState, replica: int, conditions: Conditions) -> PartitionState:
    if replica not in state.in_sync or not conditions.can_lead(replica):
        in_sync = ", ".join(map(str, filter(conditions.can_lead, state.in_sync))) or "none"
        message = f"Broker {replica} has no replica that is in sync. Those that have: {in_sync}."
        raise KafkaError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE, message)
    return _successor(state, replace(state, leader=replica))


def elect_uncleanly(state: PartitionState, conditions: Conditions) -> PartitionState:
    if state.leader != NO_LEADER:
        raise KafkaError(ErrorCode.ELECTION_NOT_NEEDED)
    new = settle(state, replace(conditions, unclean=True))
    if new.leader == NO_LEADER:
        raise KafkaError(ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE)
    return new


def reassign(state: PartitionState, target: Replicas, conditions: Conditions) -> PartitionState:
    """Start moving to `target`, in place of any earlier move."""
    settled = _without(state.replicas, state.adding)
    # A replica that an earlier move added stays until this one is complete, if it is of use.
    removing = tuple(
        r for r in _without(state.replicas, target) if r in settled or state.counts_on(r)
    )
    new = replace(
        state, replicas=target + removing, adding=_without(target, settled), removing=removing
    )
    return _successor(state, _reassigned_if_ready(new, conditions))


def cancel_reassignment(state: PartitionState, conditions: Conditions) -> PartitionState:
    """Move back. A new replica that is in sync stays until enough of the original ones are."""
    if not (state.adding or state.removing):
        raise KafkaError(ErrorCode.NO_REASSIGNMENT_IN_PROGRESS)
    original = _without(state.replicas, state.adding)
    if set(original).isdisjoint(state.in_sync):
        message = "None of the original replicas is in sync, so going back would lose records."
        raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    return reassign(state, original, conditions)


def _with_in_sync(state: PartitionState, members: list[int], min_in_sync: int) -> PartitionState:
    in_sync = tuple(members)
    if len(in_sync) >= state.quorum(min_in_sync):
        return replace(state, in_sync=in_sync, eligible=(), suspect=())
    eligible = _without(state.eligible + state.in_sync, in_sync)
    return replace(
        state, in_sync=in_sync, eligible=eligible, suspect=_without(state.suspect, in_sync)
    )


def _with_leader(state: PartitionState, conditions: Conditions) -> PartitionState:
    if state.in_sync:
        return (
            state if state.leader in state.in_sync else replace(state, leader=_first_in_sync(state))
        )
    leader = next(filter(conditions.can_lead, state.eligible), NO_LEADER)
    # A replica that reports no position is offline, or has yet to hear that there is no leader.
    reported = tuple(
        r for r in state.replicas if r in conditions.positions and conditions.can_lead(r)
    )
    if not state.eligible and all(replica in reported for replica in state.suspect):
        leader = max(state.suspect, key=conditions.positions.__getitem__, default=NO_LEADER)
    if leader != NO_LEADER:
        # The others stay on record until enough are in sync, in case this one's disk is lost.
        return replace(_with_in_sync(state, [leader], conditions.min_in_sync), leader=leader)
    if not (conditions.unclean and reported):
        return replace(state, leader=NO_LEADER)
    leader = max(reported, key=conditions.positions.__getitem__)
    # Its log is now the truth, and no other replica is known to hold all of that.
    return replace(state, leader=leader, in_sync=(leader,), eligible=(), suspect=())


def _first_in_sync(state: PartitionState) -> int:
    return next((replica for replica in state.replicas if replica in state.in_sync), NO_LEADER)


def _reassigned_if_ready(state: PartitionState, conditions: Conditions) -> PartitionState:
    if not (state.adding or state.removing):
        return state
    target = _without(state.replicas, state.removing)
    ready = [replica for replica in target if replica in state.in_sync]
    if _without(state.adding, ready) or len(ready) < min(conditions.min_in_sync, len(target)):
        return state
    return _confined(state, target, conditions)


def _confined(state: PartitionState, replicas: Replicas, conditions: Conditions) -> PartitionState:
    gone = _without(state.replicas, replicas)
    kept: dict[str, Any] = {
        name: _without(getattr(state, name), gone) for name in ("in_sync", "eligible", "suspect")
    }
    new = replace(state, replicas=replicas, adding=(), removing=(), **kept)
    new = _with_in_sync(new, list(new.in_sync), conditions.min_in_sync)
    return new if new.leader in new.in_sync else replace(new, leader=_first_in_sync(new))


def _successor(old: PartitionState, new: PartitionState) -> PartitionState:
    if new == old:
        return old
    # A removed replica is fenced too, in case it has not heard.
    fences = new.leader != old.leader or bool(_without(old.replicas, new.replicas))
    return replace(new, version=old.version + 1, leader_epoch=old.leader_epoch + fences)


def _without(replicas: Replicas, unwanted: Collection[int]) -> Replicas:
    return tuple(replica for replica in replicas if replica not in unwanted)
