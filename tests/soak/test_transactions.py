"""The fault workload with the clients that speak version 2 of the transaction protocol.

Java and franz-go write beside librdkafka, which speaks version 1, and Streams does the copying.
"""

import signal
import subprocess
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from harness.cluster import running_cluster
from harness.processes import Child
from harness.workload import faults
from harness.workload.clients import PAUSE_SECONDS, Actor, Writer
from harness.workload.history import COPIES, KEPT, Outcome, value_of
from harness.workload.running import BROKER_SETTINGS
from protocol.messages.describe_transactions import DescribeTransactionsRequest
from protocol.messages.list_transactions import ListTransactionsRequest
from tests.compat.clients.toolchains import built, java_program, require

pytestmark = pytest.mark.cordwood_only("Kafka takes too long to start for so many restarts")

PROGRAMS = Path(__file__).with_name("programs")


class PipedWriter(Writer):
    """Has a program run each transaction. That answers "done", or names what went wrong."""

    def __init__(self, command, *arguments):
        super().__init__(*arguments)
        self.command = [*command, self.config["bootstrap.servers"], self.name]

    def open(self):
        self.numbers, self.serials = count(), count()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.program = subprocess.Popen(self.command, text=True, **pipes)

    def step(self):
        commit, writes = self.dice.random() < 0.7, self.draw_writes(next(self.serials))
        words = ["commit" if commit else "abort"]
        for write in writes:
            write.outcome = Outcome.UNKNOWN if commit else Outcome.ABORTED
            value = "" if write.tombstone else value_of(write.id).decode()
            words.append(",".join(map(str, (*write.place, write.key.decode(), write.id, value))))
        print(*words, file=self.program.stdin, flush=True)
        answer = self.program.stdout.readline().strip()
        assert answer, "the program has ended"
        if answer != "done":
            self.setbacks.append(f"{self.name}: {answer}")
        elif commit:
            for write in writes:
                write.outcome = Outcome.PROMISED
            self.progress += 1
        self.stopping.wait(PAUSE_SECONDS)

    def close(self):
        with self.program:
            self.program.kill()


class StreamsCopier(Actor):
    """Its progress is whatever the workload's readers get of its copies."""

    def __init__(self, command, log, *arguments):
        super().__init__(*arguments)
        self.command, self.log = [*command, self.config["bootstrap.servers"], KEPT, COPIES], log

    def open(self):
        self.program = Child(self.command, self.log)

    def step(self):
        self.stopping.wait(PAUSE_SECONDS)
        assert self.program.running, self.log.read_text()[-5000:]
        stretches = [each for each in self.history.stretches if each.place.topic == COPIES]
        self.progress = sum(len(each.entries) for each in stretches)

    def close(self):
        self.program.end(signal.SIGKILL)


@pytest.fixture
def clients(tmp_path):
    require("go")
    franz = built(PROGRAMS / "go", ["go", "build", "-mod=mod", "-o", "writer"]) / "writer"
    java = partial(java_program, PROGRAMS / "java")
    return {
        "more_writers": {
            "java": partial(PipedWriter, java("Writer")),
            "franz": partial(PipedWriter, [franz]),
        },
        "copier": partial(StreamsCopier, java("Copier"), tmp_path / "streams.log"),
    }


def assert_version_2_was_spoken(workload):
    """Only there does every transaction use up an epoch."""
    epochs = {}
    for broker in workload.brokers:
        client = broker.connect()
        names = [
            each.transactional_id
            for each in client.call(ListTransactionsRequest()).transaction_states
        ]
        for each in client.call(DescribeTransactionsRequest(names)).transaction_states:
            epochs[each.transactional_id.partition("-")[0]] = each.producer_epoch
    print("epochs:", epochs)
    for name in ("java", "franz"):
        writes = [w for w in workload.history.writes if w.writer == name]
        commits = {w.transaction for w in writes if w.outcome is Outcome.PROMISED}
        assert epochs[name] >= len(commits) > 20
    assert epochs["copier"] > 20


def test_a_single_broker_is_killed_40_times(start_broker, clients):
    assert_version_2_was_spoken(faults.survive_kills(start_broker(BROKER_SETTINGS), 40, **clients))


def test_a_cluster_suffers_25_faults(start_broker, tmp_path, clients):
    with running_cluster(start_broker, tmp_path, settings=faults.CLUSTER_SETTINGS) as cluster:
        rounds = partial(faults.random_rounds, faults=25)
        assert_version_2_was_spoken(faults.survive_faults(cluster, rounds, **clients))
