"""The kit's `Cluster`, with real clients."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from confluent_kafka import Consumer, Producer

from cordwood import BrokerError, Cluster
from harness.waiting import DEADLINE, wait_until
from tests.compat.clients.toolchains import require
from tests.kit.conftest import connect_to, leaves_nothing  # noqa: F401
from tests.kit.projects import outcomes, recipes, run_pytest, write
from tests.kit.test_process import has_ended

pytestmark = pytest.mark.cordwood_only("our test kit")


@pytest.fixture(autouse=True)
def etcd():
    require("etcd")


def values(records):
    return [record.value for record in records]


@pytest.mark.usefixtures("leaves_nothing")
def test_clients_ride_out_moves_kills_and_restarts(monkeypatch):
    monkeypatch.setenv("ETCD_DATA_DIR", "the application's")
    with pytest.warns(UserWarning, match="num.partitions") as caught:
        cluster = Cluster(config={"num.partitons": 1, "broker.session.timeout.ms": 2000}).start()
    try:
        assert len(caught) == 1
        ride_out(cluster)
    finally:
        cluster.stop()
    with pytest.raises(BrokerError, match="has been stopped"):
        cluster.kill(1)


def ride_out(cluster):
    address, written = {"bootstrap.servers": cluster.bootstrap_servers}, []
    producer = Producer(address | {"enable.idempotence": True})

    def write_one():
        written.append(b"%d" % len(written))
        producer.produce("orders", written[-1], partition=1)
        assert producer.flush(DEADLINE) == 0

    def leaders_for_clients():
        running = (broker for broker in cluster.brokers.values() if broker.running)
        for broker in running:
            with connect_to(broker) as client:
                yield client.metadata(["orders"]).topics[0].partitions[1].leader_id

    cluster.create_topic("orders", 2)
    cluster.create_topic("lonely", replication_factor=1)
    write_one()
    first, other_partitions = cluster.leader("orders", 1), cluster.leader("orders")
    moved = cluster.move_leader("orders", 1)
    assert moved != first and set(leaders_for_clients()) == {moved}
    assert cluster.leader("orders") == other_partitions
    assert values(cluster.records("orders")) == written
    write_one()

    cluster.kill(moved)
    assert values(cluster.records("orders")) == written
    assert set(leaders_for_clients()) == {cluster.leader("orders", 1)} != {moved}
    write_one()
    with pytest.raises(BrokerError, match=f"Broker {moved} has no replica that is in sync"):
        cluster.move_leader("orders", 1, to=moved)
    cluster.restart(moved)
    assert cluster.move_leader("orders", 1, to=moved) == moved
    write_one()
    assert values(cluster.wait_for_records("orders", len(written))) == written

    with closing(Consumer(address | {"group.id": "g", "auto.offset.reset": "earliest"})) as reader:
        reader.subscribe(["orders"])
        assert [each.value() for each in reader.consume(len(written), DEADLINE)] == written
        cluster.wait_until_stable("g", members=1)
        with pytest.raises(TimeoutError, match="yet to commit orders-1"):
            cluster.wait_until_caught_up("g", timeout=0)
        reader.commit(asynchronous=False)
        cluster.wait_until_caught_up("g")

    stranger = cluster.leader("lonely") % 3 + 1
    for mistake, message in (
        (lambda: cluster.move_leader("lonely"), "no other replica"),
        (lambda: cluster.move_leader("lonely", to=stranger), f"Broker {stranger} has no replica"),
        (lambda: cluster.leader("orders", 2), "no partition 2"),
        (lambda: cluster.records("order"), "The topics are: lonely, orders"),
        (lambda: cluster.kill(0), "node ids are 1 to 3"),
    ):
        with pytest.raises(BrokerError, match=message):
            mistake()


def test_the_manuals_example_passes_and_a_failure_gets_every_log(tmp_path):
    (example,) = recipes("cluster").values()
    output = run_pytest(write(tmp_path, {"test_it.py": example + "    assert 'end' == 'reached'"}))
    assert outcomes(output) == {"failed": 1} and "E       AssertionError: assert 'end'" in output
    assert output.count("Captured log of cordwood_cluster's broker") == 3


def test_a_killed_test_run_leaves_nothing(tmp_path):
    script = "import cordwood; cordwood.Cluster(1).start(); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, **pipes) as run:
        assert run.stdout.readline()
        children = psutil.Process(run.pid).children(recursive=True)
        assert "etcd" in [each.name() for each in children] and list(tmp_path.glob("cordwood-*"))
        run.send_signal(signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, children)), "the children to end")
    assert not list(tmp_path.glob("cordwood-*"))
