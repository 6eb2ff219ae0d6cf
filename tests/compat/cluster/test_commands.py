"""cordwood's own commands, on a cluster."""

import signal
import subprocess
import sys

import pytest

from harness.batches import Record, batch
from harness.brokers import launch_cordwood
from harness.client import Client
from harness.processes import REPOSITORY, free_port
from harness.waiting import wait_until

UNFINISHED = 6


def cordwood(broker, *args, status=0):
    admin = f"http://{broker.settings['cordwood.admin.listener']}"
    command = [sys.executable, "-m", "cordwood", *args, "--admin", admin]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return " ".join((done.stdout + done.stderr).split())


def test_an_absent_replica_erases_before_it_rejoins_and_keeps_what_came_later(cluster):
    topic = cluster.create_topic([1, 2, 3], [2, 3, 1])
    clients = [cluster.brokers[node].connect() for node in (1, 2)]

    def write(value):
        for index, client in enumerate(clients):
            client.produce(topic, Record(b"ann", value), Record(b"bob", b"stays"), partition=index)

    def holds_the_secret(node):
        return any(b"secret" in cluster.stored(node, topic, index) for index in (0, 1))

    write(b"secret")
    cluster.brokers[3].stop()
    write(b"secret too")
    erase = "erase", topic, "--key", "ann", "--yes", "--json"
    assert '"waiting_for": [ 3 ]' in cordwood(cluster.brokers[1], *erase, status=UNFINISHED)
    assert [holds_the_secret(node) for node in (1, 2, 3)] == [False, False, True]
    write(b"welcome back")

    cluster.start(3)
    for index in (0, 1):
        cluster.wait_for(topic, index, in_sync={1, 2, 3})
    assert not holds_the_secret(3)
    for index in (0, 1):
        cluster.wait_for_agreement(topic, index)
        assert b"welcome back" in cluster.stored(3, topic, index)


def test_explain_shows_a_lagging_replica_and_the_watermark_that_it_holds(cluster):
    topic = cluster.create_topic([1, 2], config={"retention.ms": 1})
    cluster.brokers[2].stop()
    cluster.brokers[1].connect().try_produce(topic, batch(b"x"), acks=1)
    explanation = cordwood(cluster.brokers[1], "explain", topic)
    assert "high watermark" in explanation and "out of sync" in explanation


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_a_local_cluster_serves_until_it_is_told_to_stop(tmp_path, stop):
    port, output = free_port(run=2), tmp_path / "output"
    options = ["--port", port, "--admin-port", free_port(run=2), "--etcd-port", free_port(run=2)]
    arguments = ["cluster", "local", "--brokers", 2, *options]
    ours = signal.signal(signal.SIGINT, signal.SIG_IGN)  # as for a shell's background job
    launcher = launch_cordwood(list(map(str, arguments)), output, cwd=tmp_path)
    signal.signal(signal.SIGINT, ours)
    try:
        wait_until(lambda: output.read_text().count('"ready"') == 2)
        with Client("localhost", port) as client:
            wait_until(lambda: len(client.metadata([]).brokers) == 2)
            (partition,) = client.metadata(["new"], create=True).topics[0].partitions
        assert sorted(partition.replica_nodes) == [1, 2]
    finally:
        assert launcher.end(stop) == 0
    assert output.read_text().count('"stopped"') == 2


def test_a_pause_holds_on_every_broker_and_any_of_them_ends_it(cluster):
    cordwood(cluster.brokers[1], "cleanup", "pause")
    topic = cluster.create_topic([2, 3], config={"retention.ms": 1})
    cluster.brokers[2].connect().produce(topic, b"expired")
    cluster.brokers[3].stop()
    cluster.start(3)
    for node in (2, 3):
        assert "paused since" in cordwood(cluster.brokers[node], "explain", topic)
        assert "is paused" in cordwood(cluster.brokers[node], "expire", topic, status=1)
        assert b"expired" in cluster.stored(node, topic, 0)
    cordwood(cluster.brokers[3], "cleanup", "resume")
    wait_until(lambda: b"expired" not in cluster.stored(2, topic, 0))
