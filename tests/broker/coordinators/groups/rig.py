"""A group machine with a log, topics and a clock of its own, and no I/O."""

import random
from types import SimpleNamespace

from msgspec.structs import astuple, replace

from broker.config.effective import EffectiveConfig
from broker.config.loading import load
from broker.coordinators.groups import commits, membership
from broker.coordinators.groups.consumer.heartbeat import heartbeat, patterns_to_match
from broker.coordinators.groups.machine import GroupMachine
from broker.coordinators.groups.table import Caller
from broker.coordinators.runtime.machine import Now
from broker.metadata.topics import Topic
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.offset_commit import OffsetCommitRequest, OffsetCommitRequestPartition
from protocol.messages.txn_offset_commit import TxnOffsetCommitRequest
from protocol.records.markers import Marker
from protocol.records.record import Record

GROUP = "g"
WEEK_MS = 7 * 24 * 3_600_000


class Rig:
    """Settings are given as keywords. A refusal is returned, as a KafkaError."""

    def __init__(self, seed=0, **settings):
        settings = {"group_initial_rebalance_delay_ms": 0} | settings
        self.random = random.Random(seed)
        self.now = Now(monotonic_ms=5, wall_ms=1_700_000_000_000, real_ms=1_700_000_000_000)
        self.image = SimpleNamespace(revision=0, topics={}, topics_by_id={})
        self.image.group_config = lambda _: self.image.config.group_config({})
        self._overrides = {}
        self.configure(**settings)
        self.log = []  # of (record or marker, producer id)
        self.disk_is_full = False
        self._next_offset = 0
        self.set_topic("t", 4)
        self.restart()

    def configure(self, **settings):
        self._overrides |= {name.replace("_", "."): str(value) for name, value in settings.items()}
        self.image.config = EffectiveConfig(load(None, self._overrides, {}), {}, {})

    def set_topic(self, name, partitions):
        """Creates or grows it, or with no partitions deletes it."""
        topics, image = self.image.topics, self.image
        if partitions:
            topic_id = topics[name].id if name in topics else self.random.randbytes(16)
            topics[name] = Topic(name, topic_id, (None,) * partitions, {})
        else:
            topics.pop(name, None)
        image.topics_by_id = {topic.id: topic for topic in topics.values()}
        image.revision += 1

    def rebuilt(self, log):
        machine = GroupMachine(lambda: self.image, lambda: self.random.randbytes(16))
        _replay(machine, log)
        machine.resume(self.now)
        return machine

    def restart(self):
        self.machine = self.rebuilt(self.log)
        self.table = self.machine.table

    @property
    def group(self):
        return self.table.groups.get(GROUP)

    def write(self, changes, producer_id=-1):
        start, self._next_offset = self._next_offset, self._next_offset + len(changes)
        entries = [
            (Record(*astuple(c), offset=start + i), producer_id) for i, c in enumerate(changes)
        ]
        self.log += entries
        _replay(self.machine, entries)

    def end_transaction(self, producer_id, committed):
        self.log.append((Marker(committed, 0), producer_id))
        _replay(self.machine, self.log[-1:])

    def run(self, decide):
        return self._carry_out(self.machine.take(decide, self.now))

    def advance(self, ms):
        """Stops at each deadline on the way, as a running broker does."""
        end = self.now.monotonic_ms + ms
        while (due := self.machine.next_deadline()) is not None and due <= end:
            self._move_to(max(due, self.now.monotonic_ms))
            self._carry_out(self.machine.expire(self.now))
        self._move_to(end)

    def sweep(self, after_ms=0):
        self.now = replace(self.now, wall_ms=self.now.wall_ms + after_ms)
        self.write(self.machine.sweep(self.now))

    def join(self, request, version=3):
        return self._park(lambda s, waiter: membership.join(s, request, _caller(version), waiter))

    def sync(self, request):
        return self._park(lambda step, waiter: membership.sync(step, request, waiter))

    def beat(self, request):
        """A pattern here is just a prefix."""
        matches = {
            pattern: frozenset(name for name in self.image.topics if name.startswith(pattern))
            for pattern in patterns_to_match(self.table, request)
        }
        return self.run(lambda s: heartbeat(s, request, _caller(1), matches, self.image.revision))

    def commit(self, offset, topic="t", *, epoch=-1, member_id="", producer_id=None):
        positions = [(self.image.topics[topic], [OffsetCommitRequestPartition(0, offset)])]
        if producer_id is None:
            request = OffsetCommitRequest(GROUP, epoch, member_id)
            return self.run(lambda step: commits.commit(step, request, positions, 9))
        in_transaction = TxnOffsetCommitRequest("", GROUP, producer_id, 0, epoch, member_id)
        return self.run(lambda s: commits.commit_in_transaction(s, in_transaction, positions))

    def offsets(self):
        return {topic: value.offset for (topic, _), value in self.table.offsets_of(GROUP)}

    def _park(self, decide):
        """Returns a list that gets the answer."""
        answers = []
        if error := self.run(lambda step: decide(step, answers.append)):
            answers[:] = [SimpleNamespace(error_code=error.code)]
        return answers

    def _carry_out(self, outcome):
        if outcome.changes and self.disk_is_full:
            outcome = outcome.if_unwritten(KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE))
        self.write(outcome.changes, outcome.producer.id if outcome.producer else -1)
        for delivery in outcome.deliveries:
            delivery.to(delivery.message)
        return outcome.reply

    def _move_to(self, monotonic_ms):
        self.now = Now(*(time + monotonic_ms - self.now.monotonic_ms for time in astuple(self.now)))


def compacted(log, end, *, drop_tombstones):
    """As a cleaner leaves it that got to `end`, or to the first open transaction."""
    outcomes, committed = {}, []
    for entry, producer_id in reversed(log):
        if isinstance(entry, Marker):
            outcomes[producer_id] = entry.committed
        committed.insert(0, True if producer_id < 0 else outcomes.get(producer_id))
    end = min(end, [*committed, None].index(None))
    records = [(i, entry) for i, (entry, _) in enumerate(log[:end]) if isinstance(entry, Record)]
    newest = {record.key: i for i, record in records if committed[i]}
    gone = {
        i for i, record in records
        if newest.get(record.key) != i or (drop_tombstones and record.value is None)
    }  # fmt: skip
    return [entry for i, entry in enumerate(log) if i not in gone]


def _replay(machine, entries):
    for entry, producer_id in entries:
        if isinstance(entry, Marker):
            machine.replay_marker(producer_id, entry)
        else:
            machine.replay(entry, producer_id)


def _caller(version):
    return Caller("client", "127.0.0.1", version)
