"""Steady traffic leaves nothing for the cycle collector, whose pauses would be the p99."""

import os
import signal
import sys
from itertools import count

import pytest

from harness.batches import batch
from harness.brokers import Cordwood
from harness.client import (
    FETCH_VERSION,
    FOR_EVER,
    PRODUCE_VERSION,
    fetch_request,
    produce_request,
    succeeded,
)
from harness.processes import REPOSITORY, Child
from harness.transactions import Transactor
from harness.waiting import wait_until
from harness.wire import frame
from tests.blackbox.groups.members import QUICK_GROUPS, Classic, Consumer, commit, new_group

STEPS = 100
COUNTING = """
import gc, json, runpy, signal

def report(*_):
    gc.collect()
    objects = sum(generation["collected"] for generation in gc.get_stats())
    print(json.dumps({"event": "collected", "objects": objects}), flush=True)

signal.signal(signal.SIGUSR1, report)
runpy.run_module("cordwood", run_name="__main__")
"""


class CountingGarbage(Cordwood):
    def _launch(self):
        command = [sys.executable, "-c", COUNTING, "serve", self._settings_path]
        return Child(command, self.log_path, cwd=REPOSITORY)

    def garbage_so_far(self):
        reports = len(self.events("collected"))
        os.kill(self.pid, signal.SIGUSR1)
        return wait_until(lambda: self.events("collected")[reports:])[0]["objects"]


@pytest.fixture(scope="module")
def broker(broker_starter):
    with broker_starter(CountingGarbage) as start:
        yield start(QUICK_GROUPS)


def deliveries(broker, client, topic, in_session=False):
    reader, session = broker.connect(), 0
    for offset in count():
        fields = {"session_id": session, "session_epoch": offset} if in_session else {}
        request = fetch_request(topic, {0: offset}, min_bytes=1, max_wait_ms=FOR_EVER, **fields)
        reader.send(request, FETCH_VERSION)
        client.end_offset(topic)  # by now the fetch has all but surely begun to wait
        client.produce(topic, b"news")
        session = succeeded(reader.receive()).session_id
        yield


def deliveries_in_a_session(broker, client, topic):
    return deliveries(broker, client, topic, in_session=True)


def waits_in_vain(broker, client, topic):
    while True:
        yield client.call(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=1), FETCH_VERSION)


def pipelined_writes_and_large_reads(broker, client, topic):
    request = produce_request(topic, batch(bytes(10_000)))
    for offset in count(step=3):
        client.send_bytes(b"".join(frame(client.prepare(request, PRODUCE_VERSION)) for _ in "abc"))
        for _ in "abc":
            client.receive()
        yield succeeded(client.try_fetch(topic, offset))


def refusals(broker, client, topic):
    while True:
        assert client.try_produce(topic, batch(b"x")[:-1] + b"?").error_code
        assert client.try_fetch(topic, 99).error_code
        yield


def heartbeats_and_commits(broker, client, topic):
    classic = Classic(client, new_group(client), topic)
    classic.settle_alone()
    consumer, lone = Consumer(client, new_group(client), topic).join(), new_group(client)
    for offset in count():
        classic.heartbeat()
        consumer.acknowledge()
        yield commit(client, lone, topic, offset)


def transactions(broker, client, topic):
    producer = Transactor(client).init()
    while True:
        yield producer.send(topic, b"x").commit()


@pytest.mark.parametrize(
    "traffic",
    [
        deliveries,
        deliveries_in_a_session,
        waits_in_vain,
        pipelined_writes_and_large_reads,
        refusals,
        heartbeats_and_commits,
        transactions,
    ],
)
def test_traffic_leaves_no_cycles(broker, traffic):
    client = broker.connect()
    steps = traffic(broker, client, client.create_topic())
    next(steps)  # the first of its kind imports modules
    before = broker.garbage_so_far()
    for _ in range(STEPS):
        next(steps)
    assert broker.garbage_so_far() - before < STEPS / 2
