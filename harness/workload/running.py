"""Starts the clients, lets a test do its worst, and then checks the history."""

import os
import random
import time
from collections import Counter
from contextlib import suppress
from pprint import pformat

from harness.client import new_topic, succeeded
from harness.share import configure_group
from harness.waiting import wait_until
from harness.workload import checks
from harness.workload.clients import PARTITIONS, Copier, Reader, TransactionalWriter, Worker, Writer
from harness.workload.history import COMPACTED, COPIES, EXPIRING, KEPT, History, Place
from harness.workload.logs import consumed_logs, stored_logs

TOPICS = {
    KEPT: {"segment.ms": 5000},
    COPIES: {},
    EXPIRING: {"segment.ms": 500, "retention.ms": 2000, "file.delete.delay.ms": 100},
    COMPACTED: {
        "segment.ms": 500,
        "cleanup.policy": "compact",
        "min.cleanable.dirty.ratio": 0,
        "delete.retention.ms": 3000,
        "file.delete.delay.ms": 100,
    },
}
# As in Kafka, a replica that starts over learns of producers only from the records that are left.
REPLICATED_RETENTION_MS = 45_000
SLOW_SECONDS = 15
PLACES = [Place(topic, index) for topic in TOPICS for index in range(PARTITIONS)]
# The coordinators' logs roll, and so are compacted, as well.
BROKER_SETTINGS = {
    "log.roll.ms": 3000,
    "log.segment.delete.delay.ms": 100,
    "log.retention.check.interval.ms": 300,
    "log.cleaner.backoff.ms": 300,
    "log.flush.offset.checkpoint.interval.ms": 1000,
    "group.consumer.heartbeat.interval.ms": 500,
    "group.share.heartbeat.interval.ms": 500,
    "share.coordinator.state.topic.num.partitions": 3,
}


def chosen_seed():
    """`SOAK_SEED` repeats a run's faults and records, though not how they interleave."""
    seed = int(os.environ.get("SOAK_SEED") or random.randrange(10**9))
    print(f"SOAK_SEED={seed}")
    return seed


class Workload:
    def __init__(self, brokers, seed, more_writers=None, copier=Copier):
        """`more_writers`, by name, and `copier` are classes of actors, for other clients."""
        self.brokers = brokers
        self.history = History()
        self._bootstrap = ",".join(broker.bootstrap for broker in brokers)
        common, classic = (self._bootstrap, self.history, seed), {}
        self._writers = [
            Writer("idempotent-1", *common),
            Writer("idempotent-2", *common),
            TransactionalWriter("transactional-1", *common),
            TransactionalWriter("transactional-2", *common),
            *(kind(name, *common) for name, kind in (more_writers or {}).items()),
        ]
        self._copier = copier("copier", *common)
        self._readers = [
            Reader("classic-1", *common, protocol="classic", committed=classic),
            Reader("classic-2", *common, protocol="classic", committed=classic),
            Reader("consumer-1", *common, protocol="consumer", committed={}),
            Worker("worker-1", *common),
            Worker("worker-2", *common),
        ]
        self._actors = [*self._writers, self._copier, *self._readers]

    def __enter__(self):
        with self.brokers[0].connect() as client:
            for name, config in TOPICS.items():
                if name == EXPIRING and self.brokers[1:]:
                    config = config | {"retention.ms": REPLICATED_RETENTION_MS}
                topic = new_topic(name, PARTITIONS, config, len(self.brokers))
                succeeded(client.try_create_topic(topic))
            configure_group(client, Worker.GROUP, dict(Worker.SETTINGS))
        for actor in self._actors:
            actor.start()
        return self

    def __exit__(self, *_):
        for actor in self._actors:
            actor.stopping.set()

    def wait_for_progress(self):
        """Until every client has got something through."""
        before = {actor: actor.progress for actor in self._actors}

        def stuck():
            self._raise_failures()
            return [actor.name for actor, progress in before.items() if actor.progress == progress]

        with suppress(TimeoutError):
            wait_until(lambda: not stuck(), timeout=SLOW_SECONDS)
            return
        print(time.strftime("%X"), "waiting for", stuck(), self._setbacks(), flush=True)
        with suppress(TimeoutError):
            wait_until(lambda: not stuck())
        assert not stuck(), f"{stuck()} got no further; setbacks: {self._setbacks()}"

    def check(self, *, disks=True):
        """Call once all faults are healed. Prints what was done. Tiered topics need `disks` off."""
        self.wait_for_progress()
        self._stop(self._writers)
        with self.brokers[0].connect() as client:
            for topic in (EXPIRING, COMPACTED):
                client.alter_topic(topic, {"cleanup.policy": "delete", "retention.ms": -1})
        # What does not settle in time is a finding of the checks.
        with suppress(TimeoutError):
            wait_until(self._all_read)
        self._stop(self._actors)
        self.history.logs = consumed_logs(self._bootstrap, PLACES)
        with suppress(TimeoutError):
            wait_until(lambda: not disks or self._replicas_agree())
        print(self._summary())
        found = checks.violations(self.history)
        assert not found, f"broken promises:\n{pformat(found, width=200)}"

    def count(self, event):
        return sum(len(broker.events(event)) for broker in self.brokers)

    def _all_read(self):
        self._raise_failures()
        self.history.logs = consumed_logs(self._bootstrap, PLACES)
        return not any(
            any(c(self.history))
            for c in (checks.lost, checks.miscopied, checks.misread, checks.misqueued)
        )

    def _replicas_agree(self):
        with suppress(IndexError):  # a follower that starts its log afresh briefly has no segment
            self.history.replicas = {b.node_id: stored_logs(b.data_dir) for b in self.brokers}
            return not any(checks.replicas_differ(self.history))

    def _stop(self, actors):
        for actor in actors:
            actor.stopping.set()
        wait_until(lambda: not any(actor.is_alive() for actor in actors), "the clients to stop")
        self._raise_failures()

    def _raise_failures(self):
        for actor in self._actors:
            if actor.failure:
                raise AssertionError(f"{actor.name} failed") from actor.failure

    def _setbacks(self):
        return dict(Counter(name for actor in self._actors for name in actor.setbacks))

    def _summary(self):
        outcomes = Counter(write.outcome.name.lower() for write in self.history.writes)
        reads = sum(len(stretch.entries) for stretch in self.history.stretches)
        reads += len(self.history.deliveries)
        return f"writes: {dict(outcomes)}; reads: {reads}; setbacks: {self._setbacks()}"
