"""Seeded random schedules of members of both protocols, faults and restarts."""

import os
from collections import Counter

import pytest

from broker.coordinators.groups.classic.group import ClassicGroup
from broker.coordinators.groups.consumer.group import ConsumerGroup
from broker.coordinators.groups.removal import delete_group
from protocol.errors import ErrorCode
from tests.broker.coordinators.groups.clients import ClassicClient, ConsumerClient
from tests.broker.coordinators.groups.rig import GROUP, WEEK_MS, Rig, compacted

SEEDS = range(int(os.environ.get("GROUP_SCHEDULES", "16")))
STEPS = 250
TOPICS = ("t", "u", "uu")


class Schedule:
    def __init__(self, seed):
        self.rig = Rig(seed, group_initial_rebalance_delay_ms=seed % 2 * 3000)
        self.random = self.rig.random
        self.kinds = [[ClassicClient], [ConsumerClient], *[[ClassicClient, ConsumerClient]] * 2][
            seed // 2 % 4
        ]
        self.clients = []
        self.parked = []  # the answers to every request that was ever parked

    def step(self):
        moves = {
            self.act: 60, self.arrive: 8, self.depart: 6, self.resubscribe: 2, self.wait: 6,
            self.commit: 6, self.end_transaction: 2, self.change_topic: 2, self.restart: 2,
            self.sweep: 1, self.delete: 1,
        }  # fmt: skip
        self.rig.disk_is_full = self.random.random() < 0.05
        self.random.choices(list(moves), list(moves.values()))[0]()
        self.rig.disk_is_full = False

    def act(self):
        if self.clients:
            client = self.random.choice(self.clients)
            if isinstance(client, ConsumerClient):
                client.act(lose_response=self.random.random() < 0.1)
            elif client.act().answers is not None:
                self.parked.append(client.answers)

    def arrive(self):
        choose = self.random.choice
        instance = choose([None, None, "a", "b"])
        self.clients = [c for c in self.clients if instance is None or c.instance != instance][-4:]
        if choose(self.kinds) is ClassicClient:
            client = ClassicClient(self.rig, self._topics(), instance, choose([3, 5, 9]))
        else:
            options = choose([None, "u"]), choose([None, "range", "uniform"])
            client = ConsumerClient(self.rig, self._topics(), instance, *options)
        self.clients.append(client)

    def depart(self):
        if self.clients:
            client = self.clients.pop(self.random.randrange(len(self.clients)))
            if self.random.random() < 0.7:
                client.leave()

    def resubscribe(self):
        for client in self.clients[:1]:
            if isinstance(client, ConsumerClient):
                client.topics, client.pattern = self._topics(), self.random.choice([None, "u", "t"])

    def wait(self):
        self.rig.advance(self.random.choice([10, 1000, 3000, 20_000, 50_000]))

    def commit(self):
        fields = {"producer_id": self.random.choice([None, None, 1, 2])}
        if self.clients and self.random.random() < 0.8:
            client = self.random.choice(self.clients)
            fields |= {"epoch": client.epoch, "member_id": client.id}
        topic = self.random.choice(list(self.rig.image.topics))
        before, offset = self.rig.offsets(), self.random.randrange(10**9)
        stored = self.rig.commit(offset, topic, **fields) == [ErrorCode.NONE]
        visible = stored and fields["producer_id"] is None
        assert self.rig.offsets() == (before | {topic: offset} if visible else before)

    def end_transaction(self):
        self.rig.end_transaction(self.random.choice([1, 2]), self.random.random() < 0.6)

    def change_topic(self):
        name = self.random.choice(TOPICS[1:])
        count = len(self.rig.image.topics[name].partitions) if name in self.rig.image.topics else 0
        self.rig.set_topic(name, self.random.choice([0, count + 1, count + 3]))

    def restart(self):
        self.rig.log = self._cleaned_log()
        self.rig.restart()
        self.parked.clear()
        for client in self.clients:
            client.reconnect()

    def sweep(self):
        self.rig.sweep(self.random.choice([0, WEEK_MS]))

    def delete(self):
        self.rig.run(lambda step: delete_group(step, GROUP))

    def check(self):
        group = self.rig.group
        if isinstance(group, ConsumerGroup):
            held = Counter(p for m in group.members.values() for p in m.holding.partitions())
            assert set(held.values()) <= {1} and held.keys() == group.owners.keys()
        waiters = [*group.joining.values(), *group.syncing.values()] if _is_classic(group) else []
        self.parked = list({id(answers): answers for answers in self.parked}.values())
        assert all(len(answers) <= 1 for answers in self.parked)
        assert sum(not answers for answers in self.parked) == len(waiters)

    def check_replay(self):
        live, group = self.rig.table, self.rig.group
        for log in self.rig.log, self._cleaned_log():
            table = self.rig.rebuilt(log).table
            assert _offsets(table) == _offsets(live)
            replayed = table.groups.get(GROUP)
            if not _is_classic(group):
                assert replayed == group or (
                    group is None and replayed.is_empty and not _offsets(table)
                )
            elif group.state == "Stable":
                assert replayed.to_record() == group.to_record()
            else:  # it is ahead of its records
                assert replayed is None or (
                    _is_classic(replayed) and replayed.generation <= group.generation
                )

    def _cleaned_log(self):
        end = self.random.randint(0, len(self.rig.log))
        return compacted(self.rig.log, end, drop_tombstones=self.random.random() < 0.5)

    def _topics(self):
        return tuple(self.random.sample(TOPICS, self.random.randint(1, 2)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_schedule(seed):
    schedule = Schedule(seed)
    rig = schedule.rig
    for step in range(STEPS):
        schedule.step()
        schedule.check()
        if step % 10 == 0:
            schedule.check_replay()

    # Once the faults end, newcomers get every partition that they ask for, each exactly once.
    for client in schedule.clients:
        client.leave()
    rig.advance(10 * 60_000)
    assert rig.group is None or rig.group.is_empty
    assert rig.machine.next_deadline() is None
    clients = [rig.random.choice(schedule.kinds)(rig, TOPICS) for _ in range(3)]
    for _ in range(25):
        rig.advance(2500)
        for client in rig.random.sample(clients, 3):
            client.act()
    assert rig.group.state == "Stable"
    everything = [(t.name, i) for t in rig.image.topics.values() for i in range(len(t.partitions))]
    assert sorted(p for client in clients for p in client.owned) == sorted(everything)
    schedule.check_replay()


def _is_classic(group):
    return isinstance(group, ClassicGroup)


def _offsets(table):
    committed = {place: commit.encoded for place, commit in table.offsets.committed(GROUP).items()}
    return committed | {("pending", place): b"" for place in table.offsets.pending(GROUP)}
