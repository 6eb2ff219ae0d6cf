"""A machine with a log and a clock of its own, and no I/O."""

from msgspec.structs import astuple, replace

from broker.coordinators.runtime.machine import Now
from broker.coordinators.transactions.machine import TransactionMachine
from broker.coordinators.transactions.state import MAX_EPOCH, NO_PRODUCER
from protocol.records.record import Record

TIMEOUT_MS = 10_000
EXPIRATION_MS = 1_000_000


class Rig:
    def __init__(self):
        self.now = Now(monotonic_ms=5, wall_ms=1_700_000_000_000, real_ms=1_700_000_000_000)
        self.log = []
        self.overdue = []
        self.next_id = 100
        self.restart()

    def restart(self, *, compact=False):
        """A new machine on the same log. Monotonic time starts again."""
        if compact:
            self.log = list({change.key: change for change in self.log}.values())
        self.machine = TransactionMachine(lambda: EXPIRATION_MS, self.overdue.append)
        self.now = replace(self.now, monotonic_ms=5)
        self._replay(self.log)
        self.machine.resume(self.now)

    def write(self, changes):
        self.log += changes
        self._replay(changes)

    def commit(self, outcome):
        self.write(outcome.changes)
        for delivery in outcome.deliveries:
            delivery.to(delivery.message)
        return outcome.reply

    def advance(self, ms):
        self.now = Now(*(time + ms for time in astuple(self.now)))
        while (due := self.machine.next_deadline()) is not None and due <= self.now.monotonic_ms:
            self.commit(self.machine.expire(self.now))

    def init(self, name="t", claimed=NO_PRODUCER):
        """What the coordinator does, but for the markers themselves."""
        self.commit(self.machine.fence(name, claimed, self.now))
        self.finish(name)
        self.next_id += 1
        spare = self.next_id if self.machine.needs_producer_id(name) else None
        return self.commit(self.machine.init_producer(name, TIMEOUT_MS, claimed, spare, self.now))

    def add(self, producer, *partitions, name="t"):
        self.commit(self.machine.add_partitions(name, producer, partitions, self.now))

    def end(self, producer, commit, name="t"):
        self.commit(self.machine.end(name, producer, commit, self.now))

    def end_epoch(self, producer, commit, name="t"):
        raised = self.commit(self.machine.end_epoch(name, producer, commit, self.now))
        return raised if raised.epoch < MAX_EPOCH else self.rotate(producer, name)

    def rotate(self, producer, name):
        self.finish(name)
        self.next_id += 1
        return self.commit(self.machine.rotate(name, producer, self.next_id))

    def finish(self, name="t"):
        if name in self.machine.transactions and self.state(name).is_prepared:
            self.commit(self.machine.markers_written(name, self.machine.unmarked(name), self.now))

    def state(self, name="t"):
        return self.machine.transactions[name]

    def _replay(self, changes):
        for change in changes:
            self.machine.replay(Record(change.key, change.value), -1)
