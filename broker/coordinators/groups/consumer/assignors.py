"""Decides which member of a consumer group is to get which partitions."""

import heapq
from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from broker.coordinators.groups.consumer.group import Partition


class Subscriber(NamedTuple):
    id: str
    instance_id: str | None
    topic_ids: Set[bytes]
    previous: Set[Partition]


Targets = dict[str, set[Partition]]
PartitionCounts = Mapping[bytes, int]  # by topic id
_Pool = dict[str, list[Partition]]  # what each member has of the topics that these members share


def assign_ranges(members: Sequence[Subscriber], counts: PartitionCounts) -> Targets:
    """Each topic is cut into consecutive runs, so that topics of one size are split alike."""
    # Static members are placed by instance id, and so keep their runs across restarts.
    ordered = sorted(members, key=lambda m: (m.instance_id is None, m.instance_id or m.id))
    targets: Targets = {member.id: set() for member in members}
    for topic_id, takers in _takers(ordered).items():
        share, extra = divmod(counts[topic_id], len(takers))
        start = 0
        for position, member_id in enumerate(takers):
            end = start + share + (position < extra)
            targets[member_id].update((topic_id, index) for index in range(start, end))
            start = end
    return targets


def assign_uniformly(members: Sequence[Subscriber], counts: PartitionCounts) -> Targets:
    """A partition stays put unless another subscriber has at least two fewer than its owner."""
    previous_owners = {partition: m.id for m in members for partition in m.previous}
    shared_topics: dict[tuple[str, ...], list[bytes]] = {}
    for topic_id, member_ids in sorted(_takers(sorted(members, key=lambda m: m.id)).items()):
        shared_topics.setdefault(tuple(member_ids), []).append(topic_id)

    loads = dict.fromkeys((member.id for member in members), 0)
    pools: list[tuple[_Pool, list[Partition]]] = []
    # Topics with few takers go first, because the others can make up for them.
    for takers in sorted(shared_topics, key=len):
        pool: _Pool = {member_id: [] for member_id in takers}
        unowned = []
        for topic_id in shared_topics[takers]:
            for index in range(counts[topic_id]):
                owner = previous_owners.get((topic_id, index))
                if owner in pool:
                    pool[owner].append((topic_id, index))
                    loads[owner] += 1
                else:
                    unowned.append((topic_id, index))
        for held in pool.values():
            held.sort(key=lambda partition: partition[1])  # so that it sheds from every topic
        pools.append((pool, unowned))

    for pool, unowned in pools:
        _deal(pool, unowned, loads)
    while sum(_level(pool, loads) for pool, _ in pools):
        pass

    targets: Targets = {member.id: set() for member in members}
    for pool, _ in pools:
        for member_id, held in pool.items():
            targets[member_id].update(held)
    return targets


ASSIGNORS: Mapping[str, Callable[[Sequence[Subscriber], PartitionCounts], Targets]] = {
    "uniform": assign_uniformly,
    "range": assign_ranges,
}


def _takers(members: Sequence[Subscriber]) -> dict[bytes, list[str]]:
    takers: dict[bytes, list[str]] = {}
    for member in members:
        for topic_id in member.topic_ids:
            takers.setdefault(topic_id, []).append(member.id)
    return takers


def _deal(pool: _Pool, partitions: list[Partition], loads: dict[str, int]) -> None:
    lightest = sorted((loads[member_id], member_id) for member_id in pool)
    for partition in partitions:
        _, member_id = lightest[0]
        pool[member_id].append(partition)
        loads[member_id] += 1
        heapq.heapreplace(lightest, (loads[member_id], member_id))


def _level(pool: _Pool, loads: dict[str, int]) -> int:
    """Move partitions from the heaviest members to the lightest, and count the moves.

    A member that gives never takes in the same pass, nor the reverse, so its entry in the other
    heap may go stale: that can only end the pass, and the next one starts afresh.
    """
    lightest = sorted((loads[member_id], member_id) for member_id in pool)
    heaviest = sorted((-loads[member_id], member_id) for member_id in pool if pool[member_id])
    moves = 0
    while heaviest and loads[heaviest[0][1]] - loads[lightest[0][1]] > 1:
        giver, taker = heapq.heappop(heaviest)[1], lightest[0][1]
        pool[taker].append(pool[giver].pop())
        loads[giver] -= 1
        loads[taker] += 1
        heapq.heapreplace(lightest, (loads[taker], taker))
        if pool[giver]:
            heapq.heappush(heaviest, (-loads[giver], giver))
        moves += 1
    return moves
