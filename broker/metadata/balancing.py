"""Plans moves of replicas: to even out brokers, to empty one, or for another replication factor.

Each plan moves few replicas, and keeps a partition on as many racks as it can.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from broker.metadata.placement import Racks
from broker.metadata.topics import Replicas

Place = tuple[str, int]  # a topic and a partition
Layout = Mapping[Place, Replicas]


class _Load:
    """What each broker holds. A topic's share counts first, since topics differ so in traffic."""

    def __init__(self, holdings: Iterable[tuple[str, int]]) -> None:
        self._of_topic = Counter(holdings)
        self._in_all = Counter(broker for _, broker in self._of_topic.elements())

    def of(self, topic: str, broker: int, change: int = 0) -> tuple[int, int]:
        return self._of_topic[topic, broker] + change, self._in_all[broker] + change

    def shift(self, topic: str, gone: Iterable[int], new: Iterable[int]) -> None:
        for brokers, step in ((gone, -1), (new, 1)):
            for broker in brokers:
                self._of_topic[topic, broker] += step
                self._in_all[broker] += step


class Planner:
    """`racks` has the brokers that may gain replicas. There must be enough of them."""

    def __init__(self, layout: Layout, racks: Racks) -> None:
        self._before, self._layout, self._racks = layout, dict(sorted(layout.items())), racks
        self._held = _Load((t, broker) for (t, _), brokers in layout.items() for broker in brokers)
        self._led = _Load((topic, brokers[0]) for (topic, _), brokers in layout.items())

    def rebalance(self) -> Layout:
        """Each plan has only the partitions that change."""
        while sum(map(self._move_a_replica, self._layout)):
            pass
        while sum(map(self._move_the_lead, self._layout)):
            pass
        return self._changes()

    def drain(self, broker: int) -> Layout:
        for place, replicas in self._layout.items():
            if broker in replicas:
                rest = _without(replicas, broker)
                self._assign(place, (*rest, self._emptiest(place, rest)))
                if replicas[0] == broker:
                    self._move_the_lead(place)
        return self._changes()

    def resize(self, topic: str, factor: int, in_sync: Mapping[Place, Collection[int]]) -> Layout:
        for place in (each for each in self._layout if each[0] == topic):
            while len(replicas := self._layout[place]) < factor:
                self._assign(place, (*replicas, self._emptiest(place, replicas)))
            while len(replicas := self._layout[place]) > factor:
                self._assign(place, _without(replicas, self._spare(place, in_sync[place])))
        return self._changes()

    def _move_a_replica(self, place: Place) -> bool:
        topic, replicas = place[0], self._layout[place]
        if self._racks.keys() <= set(replicas):
            return False
        for source in sorted(replicas, key=lambda b: self._held.of(topic, b), reverse=True):
            rest = _without(replicas, source)
            target = self._emptiest(place, rest, but=source)
            if self._cost(topic, target, rest, 1) < self._cost(topic, source, rest):
                self._assign(place, tuple(target if each == source else each for each in replicas))
                return True
        return False

    def _move_the_lead(self, place: Place) -> bool:
        topic, replicas = place[0], self._layout[place]
        idlest = min(replicas, key=lambda broker: self._led.of(topic, broker))
        if self._led.of(topic, idlest, 1) >= self._led.of(topic, replicas[0]):
            return False
        self._assign(place, (idlest, *_without(replicas, idlest)))
        return True

    def _emptiest(self, place: Place, beside: Replicas, but: int | None = None) -> int:
        candidates = sorted(self._racks.keys() - {*beside, but})
        return min(candidates, key=lambda broker: self._cost(place[0], broker, beside))

    def _spare(self, place: Place, in_sync: Collection[int]) -> int:
        """The replica that is missed least: never one in sync before one that is not."""
        replicas = self._layout[place]

        def uselessness(broker: int) -> tuple[object, ...]:
            cost = self._cost(place[0], broker, _without(replicas, broker))
            return broker not in in_sync, broker != replicas[0], cost

        return max(replicas, key=uselessness)

    def _cost(self, topic: str, broker: int, beside: Replicas, change: int = 0) -> tuple[int, ...]:
        rack = self._racks.get(broker)
        neighbours = sum(self._racks.get(each) == rack for each in beside) if rack else 0
        return neighbours, *self._held.of(topic, broker, change)

    def _assign(self, place: Place, replicas: Replicas) -> None:
        old, self._layout[place] = self._layout[place], replicas
        self._held.shift(place[0], old, replicas)
        self._led.shift(place[0], old[:1], replicas[:1])

    def _changes(self) -> Layout:
        return {place: new for place, new in self._layout.items() if new != self._before[place]}


def _without(replicas: Replicas, broker: int) -> Replicas:
    return tuple(each for each in replicas if each != broker)
