"""`cordwood cluster`, through the life of a cluster."""

import signal
import subprocess
import sys

import pytest

from harness.batches import Record
from harness.processes import REPOSITORY
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.unregister_broker import UnregisterBrokerRequest
from tests.broker.cli.running import Commands


def wait_for_status(run, holds, what):
    return wait_until(lambda: holds(status := run.json("cluster", "status")) and status, what)


def states(status):
    return {each["id"]: each["state"] for each in status["brokers"]}


def test_brokers_are_filled_drained_lost_and_forgotten(start_cluster):
    cluster = start_cluster(4, cuttable=False)
    run, topic = Commands(cluster.brokers[1]), cluster.create_topic(*[[1, 2]] * 4)
    for index in range(4):
        run("produce", topic, f"v{index}", "-p", index)

    def held():
        status = run.json("cluster", "status")
        return {each["id"]: (each["replicas"], each["leads"]) for each in status["brokers"]}

    planned = run.json("cluster", "rebalance", "--dry-run")["moves"]
    assert held()[1] == (4, 4) and all(each["bytes_to_copy"] for each in planned[:2])
    assert run.json("cluster", "rebalance")["moves"] == planned
    assert held() == dict.fromkeys([1, 2, 3, 4], (2, 1))
    assert "Nothing needs to move" in run("cluster", "rebalance")
    assert run.json("cluster", "status")["controller"] == cluster.controller()

    assert "is running" in run("cluster", "forget", 4, status=1)
    assert "no broker 9" in run("cluster", "drain", 9, status=1)
    run("cluster", "drain", 4)
    assert held()[4] == (0, 0)
    cluster.brokers[4].stop()
    wait_for_status(run, lambda now: states(now)[4] == "stopped", "broker 4 to be stopped")
    run("cluster", "forget", 4)
    assert sorted(cluster.etcd.rows("members")) == ["1", "2", "3"]

    assert "has 3 running" in run("topics", "alter", topic, "-r", 4, status=1)
    run("topics", "alter", topic, "-r", 3, "-p", 5)
    assert [len(each.isr_nodes) for each in cluster.partitions(topic)] == [3] * 5
    cluster.brokers[3].kill()
    wait_for_status(run, lambda now: len(now["under_replicated"]) == 5, "five to lack a replica")
    assert "2 of 3 brokers running" in run("cluster", "status")
    assert "is stopped" in run("cluster", "rebalance", status=1)
    assert "--replication-factor 2" in run("cluster", "forget", 3, status=1)
    with cluster.brokers[1].connect() as client:
        for node in (2, 3):
            assert (
                client.call(UnregisterBrokerRequest(node)).error_code == ErrorCode.INVALID_REQUEST
            )

    cluster.start(4)  # one that was forgotten can join again
    wait_for_status(run, lambda now: states(now).get(4) == "running", "broker 4 to be back")
    run("cluster", "forget", 3)
    assert {n: replicas for n, (replicas, _) in held().items()} == {1: 5, 2: 5, 4: 5}
    run("topics", "alter", topic, "-r", 1)
    assert sorted(run("consume", topic, "--values").split()) == ["v0", "v1", "v2", "v3"]


def test_elections_and_a_lost_etcd(start_cluster):
    cluster = start_cluster(settings={"min.insync.replicas": 1}, cuttable=False)
    run, topic = Commands(cluster.brokers[1]), cluster.create_topic([2, 3])
    cluster.brokers[2].stop()
    cluster.wait_for(topic, leader=3, in_sync={3})
    assert "Broker 2 is not in sync" in run("cluster", "elect", status=1)
    cluster.start(2)
    cluster.wait_for(topic, in_sync={2, 3})
    assert run.json("cluster", "elect", "--dry-run")["elected"][0]["candidates"] == [2]
    assert cluster.partitions(topic)[0].leader_id == 3
    run("cluster", "elect")
    assert cluster.partitions(topic)[0].leader_id == 2

    cluster.brokers[3].stop()
    cluster.wait_for(topic, in_sync={2})
    cluster.brokers[2].stop()
    wait_for_status(run, lambda now: now["leaderless"], "the partition to have no leader")
    assert "no leader to copy from" in run("topics", "alter", topic, "-r", 1, status=1)
    assert "Start one" in run("cluster", "elect", "--unclean", status=1)
    cluster.start(3)
    wait_until(lambda: cluster.etcd.rows("positions").get("3"), "broker 3 to report its log")
    wait_for_status(run, lambda now: states(now)[3] == "running", "broker 3 to be back")
    assert "--unclean" in run("cluster", "forget", 2, status=1)
    run("cluster", "elect", "--unclean", "--topic", f"{topic}:0")
    cluster.wait_for(topic, leader=3)

    assert run.json("cluster", "status")["etcd"] == "up"
    cluster.etcd.kill()
    wait_for_status(run, lambda now: now["etcd"] == "down", "etcd to be missed")
    assert "Broker 1: No leader can be elected" in run("cluster", "status")


@pytest.mark.long
def test_a_throttled_move_outlasts_ctrl_c_and_is_cancelled(start_cluster):
    cluster = start_cluster(2, {"min.insync.replicas": 1}, cuttable=False)
    run, topic = Commands(cluster.brokers[1]), cluster.create_topic([1])
    with cluster.brokers[1].connect() as client:
        for _ in range(20):
            client.produce(topic, Record(None, bytes(500_000)))
    line = ["topics", "alter", topic, "-r", "2", "--throttle", "1KB"]
    command = [sys.executable, "-m", "cordwood", *line, "-b", cluster.bootstrap]
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=REPOSITORY, **pipes) as moving:
        assert "1 partition to go" in moving.stderr.readline()
        moving.send_signal(signal.SIGINT)
        assert "The moves go on" in moving.stderr.read()
    assert run.json("cluster", "status")["moving"][0]["adding"] == [2]
    assert "throttled" in run("config", "get") and "throttled" in run("topics", "describe", topic)
    assert "1 move" in run("cluster", "cancel")
    assert cluster.partitions(topic)[0].replica_nodes == [1]
    run(*line[:-1], "1GB")
    assert cluster.partitions(topic)[0].isr_nodes == [1, 2]
    assert "throttled" not in run("config", "get") + run("topics", "describe", topic)
