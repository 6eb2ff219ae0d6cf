"""Random schedules of producers, zombies, lost writes, failing markers and crashes."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions import records
from broker.coordinators.transactions.state import MAX_EPOCH, NO_PRODUCER, Transaction
from protocol.errors import ErrorCode, KafkaError
from tests.broker.coordinators.transactions.rig import TIMEOUT_MS, Rig

NAMES = ("x", "y")
PARTITIONS = [("a", 0), ("a", 1), ("b", 0)]


class World(Rig):
    """The machine, its clients, and the partitions as far as transactions can see them."""

    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        self.writes_fail = False
        self.holders = {name: [] for name in NAMES}  # every producer, the newest last
        self.batches = {name: [] for name in NAMES}  # of the id's open transaction
        self.open = {}  # (producer id, partition) -> the batches that await a marker there
        self.outcomes = {}  # batch -> whether a marker committed it
        self.promised = set()  # the batches whose commit was acknowledged
        self.written = 0
        nearly_spent = Transaction(Producer(1, MAX_EPOCH - 6), TIMEOUT_MS, self.now.wall_ms)
        self.write([records.stored("y", nearly_spent)])

    def write(self, changes):
        if changes and self.writes_fail:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
        super().write(changes)

    def finish(self, name, failure_rate=0.3):
        if name not in self.machine.transactions or not self.state(name).is_prepared:
            return
        transaction = self.state(name)
        self.batches[name] = []
        done = [p for p in sorted(self.machine.unmarked(name)) if not self.chance(failure_rate)]
        for partition in done:
            for batch in self.open.pop((transaction.producer.id, partition), []):
                self.outcomes[batch] = transaction.commits
        self.commit(self.machine.markers_written(name, done, self.now))

    def chance(self, probability):
        return self.random.random() < probability

    def step(self):
        name = self.random.choice(NAMES)
        holders = self.holders[name] or [NO_PRODUCER]
        producer = self.random.choice(holders) if self.chance(0.15) else holders[-1]
        steps = {
            self.start: 1,
            self.add_partitions: 4,
            self.produce: 6,
            self.conclude: 2,
            self.wait: 2,
        }
        (step,) = self.random.choices(list(steps), list(steps.values()))
        self.writes_fail = self.chance(0.1)
        with suppress(KafkaError):
            step(name, producer)
        self.writes_fail = False

    def start(self, name, producer):
        claimed = producer if self.chance(0.5) else NO_PRODUCER
        self.hand_over(name, claimed, self.init(name, claimed))

    def hand_over(self, name, claimed, given):
        assert given.epoch < MAX_EPOCH
        if given not in self.holders[name]:
            assert all(given > earlier for earlier in self.holders[name])
            self.holders[name].append(given)
        else:
            assert claimed != NO_PRODUCER and given == self.holders[name][-1]

    def add_partitions(self, name, producer):
        self.add(producer, self.random.choice(PARTITIONS), name=name)
        assert producer == self.holders[name][-1], "a zombie joined a transaction"

    def produce(self, name, producer):
        partition = self.random.choice(PARTITIONS)
        if not self.machine.verify(name, producer, [partition]):
            self.append(name, producer, partition)

    def append(self, name, producer, partition):
        assert producer == self.holders[name][-1], "a zombie wrote"
        self.written += 1
        self.batches[name].append(self.written)
        self.open.setdefault((producer.id, partition), []).append(self.written)

    def conclude(self, name, producer):
        commit = self.chance(0.7)
        self.end(producer, commit, name)
        if commit:
            self.promised.update(self.batches[name])
        if self.chance(0.8):
            self.finish(name)

    def wait(self, _name, _producer):
        if self.chance(0.3):
            before = dict(self.machine.transactions)
            self.restart(compact=self.chance(0.5))
            assert self.machine.transactions == before
        self.advance(self.random.choice([1, 300, 300, TIMEOUT_MS // 2]))
        while self.overdue:
            self.finish(self.overdue.pop())


class World2(World):
    """Version 2. The earlier holders now stand for delayed requests as well."""

    def produce(self, name, producer):
        partition = self.random.choice(PARTITIONS)
        self.add(producer, partition, name=name)
        self.append(name, producer, partition)

    def conclude(self, name, producer):
        commit = self.chance(0.7)
        outcome = self.machine.end_epoch(name, producer, commit, self.now)
        self.commit(outcome)
        if outcome.changes:
            assert producer == self.holders[name][-1], "a delayed request ended a transaction"
            self.promised.update(self.batches[name] if commit else ())
        if self.chance(0.8):
            self.finish(name)
        if self.chance(0.8):  # or else the answer is lost
            given = outcome.reply
            given = given if given.epoch < MAX_EPOCH else self.rotate(producer, name)
            self.hand_over(name, producer, given)


@pytest.mark.parametrize("kind", [World, World2])
@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_acknowledged_commits_become_visible_and_nothing_hangs(kind, seed):
    world = kind(seed)
    for _ in range(600):
        world.step()
    world.advance(TIMEOUT_MS)
    while world.overdue:
        world.finish(world.overdue.pop(), failure_rate=0)

    assert not world.open
    assert world.machine.next_deadline() is None
    assert {batch for batch, committed in world.outcomes.items() if committed} == world.promised
    assert set(Counter(world.outcomes.values())) == {True, False}, "the schedule showed too little"
