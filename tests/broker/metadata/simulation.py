"""One partition on four brokers, with late news, late writes, crashes and lost leases.

The decisions are the broker's own (`leadership` and `Followers`); only logs and etcd are modelled.
Where replicas sync before they count, nothing that was committed may ever be lost. Where they do
not, records may go once every replica that was trusted with them has crashed.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from broker.metadata import leadership
from broker.metadata.leadership import Conditions, Position
from broker.metadata.topics import NO_LEADER, PartitionState
from broker.replicas.followers import Followers
from protocol.errors import KafkaError

MIN_IN_SYNC = 2


@dataclass
class Replica:
    log: list = field(default_factory=list)  # an epoch and a serial number for each record
    running: bool = True
    registered: bool = True
    incarnation: int = 0
    wiped: bool = False
    seen: int = 0  # how much of the history it has heard
    followers: Followers | None = None
    high_watermark: int = 0
    synced: int = 0  # how much of the log survives a crash

    @property
    def position(self):
        return Position(self.log[-1][0] if self.log else -1, len(self.log))


class Simulation:
    def __init__(self, random, syncs):
        self.random, self.syncs = random, syncs
        self.history = [PartitionState((1, 2, 3), (1, 2, 3), 1, 0)]
        self.replicas = {node: Replica() for node in (1, 2, 3, 4)}
        self.replicas[1].followers = Followers(self.state, 0)
        self.committed = []
        self.late_writes = []
        self.given_up = []  # for each election among suspects: its epoch, and the log that won
        self.written = 0

    @property
    def state(self):
        return self.history[-1]

    def view(self, node):
        return self.history[self.replicas[node].seen]

    def conditions(self):
        running = {node for node, replica in self.replicas.items() if replica.registered}
        positions = {
            node: self.replicas[node].position
            for node in running
            if self.replicas[node].running
            and self.view(node).leader == NO_LEADER
            and self.view(node).leader_epoch == self.state.leader_epoch
        }
        return Conditions(running, (), MIN_IN_SYNC, False, positions)

    def store(self, new):
        old = self.state
        if new is old:
            return
        assert new.version == old.version + 1
        assert new.leader == old.leader or new.leader_epoch > old.leader_epoch
        assert new.leader in new.in_sync or (new.leader == NO_LEADER and not new.in_sync)
        if new.leader in old.suspect:
            # Every trusted copy is gone, so the promise is only that the best of the rest leads.
            winner = self.replicas[new.leader]
            assert all(winner.position >= self.replicas[node].position for node in old.suspect)
            if not self.syncs:
                self.committed = _common_start(self.committed, winner.log)
                self.given_up.append((new.leader_epoch, list(winner.log)))
        self.history.append(new)

    def check(self):
        for node in (*self.state.in_sync, *self.state.eligible):
            replica = self.replicas[node]
            if replica.running:
                assert replica.log[: len(self.committed)] == self.committed, (node, self.state)

    def hear(self, node):
        replica, old = self.replicas[node], self.view(node)
        replica.seen = self.random.randint(replica.seen, len(self.history) - 1)
        new = self.view(node)
        if node not in new.replicas:
            replica.log, replica.synced = [], 0
        if new.leader != node:
            replica.followers = None
        elif replica.followers is None or new.leader_epoch != old.leader_epoch:
            replica.followers = Followers(new, len(replica.log))
        else:
            replica.followers.adopt(new)
        self._advance(node)

    def write(self, node):
        if self.replicas[node].followers:
            self.written += 1
            self.replicas[node].log.append((self.view(node).leader_epoch, self.written))
            self._advance(node)

    def fetch(self, node):
        replica, view = self.replicas[node], self.view(node)
        leader = self.replicas.get(view.leader)
        if not leader or not leader.followers or node not in leader.followers.progress:
            return
        if node not in view.replicas or self.view(view.leader).leader_epoch != view.leader_epoch:
            return
        if (shared := _common_start(replica.log, leader.log)) != replica.log:
            replica.log, replica.synced = shared, min(replica.synced, len(shared))
            return
        self._sync(replica)
        leader.followers.fetched(node, replica.incarnation, 0, len(replica.log))
        self._advance(view.leader)
        replica.log = leader.log[: len(replica.log) + self.random.randint(1, 5)]
        replica.high_watermark = min(leader.high_watermark, len(replica.log))

    def propose(self, node, impatience=0.3):
        leader, view = self.replicas[node], self.view(node)
        if not (followers := leader.followers):
            return
        joining = {
            other: progress.incarnation
            for other, progress in followers.progress.items()
            if followers.may_join(other, leader.high_watermark)
        }
        lagging = {o for o in view.in_sync if o != node and self.random.random() < impatience}
        if joining or lagging or followers.has_proposal:
            followers.propose(set(joining))
            new = leadership.with_followers(view, set(joining), lagging, MIN_IN_SYNC)
            self.late_writes.append((view, new, joining))

    def land(self, _node):
        if self.late_writes:
            old, new, joining = self.late_writes.pop(self.random.randrange(len(self.late_writes)))
            registered = {n: r.incarnation for n, r in self.replicas.items() if r.registered}
            if old == self.state and joining.items() <= registered.items():
                self.store(new)

    def settle(self, _node):
        self.store(leadership.settle(self.state, self.conditions()))

    def administer(self, _node):
        target = tuple(self.random.sample(list(self.replicas), self.random.randint(2, 3)))
        decide = self.random.choice([
            leadership.prefer,
            leadership.cancel_reassignment,
            lambda state, conditions: leadership.reassign(state, target, conditions),
        ])  # fmt: skip
        with suppress(KafkaError):
            self.store(decide(self.state, self.conditions()))

    def lose_lease(self, node):
        self.replicas[node].registered = False

    def register(self, node):
        self.replicas[node].registered = True

    def crash(self, node):
        replica = self.replicas[node]
        replica.running, replica.followers, replica.high_watermark = False, None, 0
        del replica.log[self.random.randint(replica.synced, len(replica.log)) :]
        # One disk may go, as long as the records are on another.
        replica.wiped = node == 1 and self.random.random() < 0.3
        if replica.wiped:
            replica.log, replica.synced = [], 0

    def restart(self, node):
        replica = self.replicas[node]
        replica.registered = False
        if self.state.counts_on(node):
            self.store(leadership.distrust(self.state, node, self.conditions(), replica.wiped))
        replica.running = replica.registered = True
        replica.incarnation += 1
        replica.seen = len(self.history) - 1

    def _sync(self, replica):
        if self.syncs:
            replica.synced = len(replica.log)

    def _advance(self, node):
        leader = self.replicas[node]
        if leader.followers:
            self._sync(leader)
            least = self.view(node).quorum(MIN_IN_SYNC)
            offset = leader.followers.replicated(len(leader.log), least)
            leader.high_watermark = max(leader.high_watermark, offset)
            acknowledged = leader.log[: max(offset, 0)]
            # A deposed leader's late answers rest on copies that those crashes took as well.
            for epoch, log in self.given_up:
                if self.view(node).leader_epoch < epoch:
                    acknowledged = _common_start(acknowledged, log)
            if len(acknowledged) > len(self.committed):
                assert acknowledged[: len(self.committed)] == self.committed
                self.committed = acknowledged


def _common_start(first, second):
    length = next((n for n, (a, b) in enumerate(zip(first, second)) if a != b), len(second))  # noqa: B905
    return first[:length]
