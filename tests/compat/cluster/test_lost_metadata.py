"""An etcd that is emptied or restored, and a single node's way into a cluster."""

import shutil
import socket

import pytest

from harness.brokers import StartFailed
from harness.client import new_topic, unique_name
from harness.etcd import encoded, under
from harness.processes import LOOPBACK
from harness.waiting import wait_until
from tests.compat.cluster.commands import cluster_command

ADVICE = "run `cordwood cluster recover` on each"


def stop_all(cluster):
    for broker in cluster.brokers.values():
        broker.stop()


def values(cluster, topic):
    leader = cluster.wait_for(topic, in_sync={1, 2}).leader_id
    client = cluster.brokers[leader].connect()
    client.wait_for_leaders(topic)
    cluster.wait_for_agreement(topic)
    wait_until(lambda: client.try_list_offset(topic, -1).offset > 0, "the high watermark")
    return client.values(topic)


def test_a_restored_etcd_is_noticed_and_recovered_with_nothing_lost(start_cluster):
    cluster = start_cluster(2, {"min.insync.replicas": 1}, etcd_size=3)
    etcd, (first, second) = cluster.etcd, cluster.brokers.values()
    topic = cluster.create_topic([1, 2])
    first.connect().produce(topic, b"old")
    etcd.save_snapshot()  # in which broker 1 leads, and is in sync
    first.stop()
    cluster.wait_for(topic, leader=2)
    client = second.connect()
    client.produce(topic, b"new")
    later, producer_id = cluster.create_topic([2]), client.new_producer_id()
    client.produce(later, b"later")

    cluster.cut_from_etcd(2)
    revision = etcd.revision()
    etcd.restore_snapshot()
    while etcd.revision() <= revision + 10:  # as `--bump-revision` and other users do
        etcd.call("kv/put", key=encoded("/another-user"), value="")
    cluster.links.heal()
    assert ADVICE in wait_until(lambda: second.events("etcd has lost metadata"))[0]["cause"]
    refused = client.try_create_topic(new_topic(unique_name(), replication_factor=1))
    assert "etcd has lost metadata" in refused.error_message
    assert client.values(topic) == [b"old", b"new"]
    second.stop()
    for broker in (first, second):
        with pytest.raises(StartFailed, match=ADVICE):
            broker.start()

    for broker in (first, second):
        assert "now holds this broker's copy" in cluster_command(broker, "recover")
    assert "holds all that this broker has seen" in cluster_command(first, "recover")
    cluster.start()
    assert values(cluster, topic) == [b"old", b"new"]
    second.connect().wait_for_leaders(later)
    assert second.connect().values(later) == [b"later"]
    assert first.connect().new_producer_id() > producer_id


@pytest.mark.long
@pytest.mark.parametrize("loss", ["every key", "a topic's key", "its disks"])
def test_an_emptied_etcd_costs_no_record(start_cluster, loss):
    cluster = start_cluster(2, etcd_size=3)
    topic = cluster.create_topic([1, 2])
    cluster.brokers[1].connect().produce(topic, b"kept")
    if loss == "its disks":
        cluster.etcd.restore_snapshot()
    else:
        keys = under("/cordwood" if loss == "every key" else "/cordwood/topics")
        cluster.etcd.call("kv/deleterange", **keys)
    for broker in cluster.brokers.values():
        broker.tracebacks_expected = loss == "a topic's key"
        wait_until(lambda broker=broker: ADVICE in broker.log_text())
    stop_all(cluster)
    with pytest.raises(StartFailed, match=ADVICE):
        cluster.brokers[1].start()
    for broker in cluster.brokers.values():
        cluster_command(broker, "recover")
    cluster.start()
    assert values(cluster, topic) == [b"kept"]


@pytest.mark.long
def test_the_brokers_directories_are_a_whole_backup(start_cluster, tmp_path):
    cluster = start_cluster(2)
    topic = cluster.create_topic([1, 2])
    cluster.brokers[1].connect().produce(topic, b"kept")
    stop_all(cluster)
    for node, broker in cluster.brokers.items():
        copy = shutil.copytree(broker.data_dir, tmp_path / f"backup-{node}")
        broker.settings |= {"log.dirs": copy, "cordwood.etcd.prefix": "/restored"}
        cluster_command(broker, "recover")
    cluster.start()
    assert values(cluster, topic) == [b"kept"]


@pytest.mark.long
def test_recovery_asks_before_it_gives_up_what_ran_on_the_restored_etcd(start_cluster):
    cluster = start_cluster(2, {"min.insync.replicas": 1}, etcd_size=3)
    first, second = cluster.brokers.values()
    topic = cluster.create_topic([1, 2])
    second.stop()
    cluster.etcd.save_snapshot()
    first.connect().produce(topic, b"kept")
    later = cluster.create_topic([1])
    first.stop()
    cluster.etcd.restore_snapshot()
    second.start()  # it cannot know
    cluster.wait_for(topic, seen_by=2, leader=-1)
    assert "broker 2 has run on etcd since" in cluster_command(first, "recover", status=1)
    assert "Broker 2 is running" in cluster_command(first, "recover", "--keep=broker", status=1)
    second.stop()
    cluster_command(first, "recover", "--keep=broker")
    cluster_command(second, "recover", "--keep=etcd")
    cluster.start()
    assert values(cluster, topic) == [b"kept"]
    cluster.wait_for(later, leader=1)


@pytest.mark.long
def test_a_directory_from_a_backup_is_not_trusted_to_lead(start_cluster, tmp_path):
    cluster = start_cluster(2)
    first, second = cluster.brokers.values()
    topic = cluster.create_topic([1, 2])
    first.connect().produce(topic, b"old")
    first.stop()
    shutil.copytree(first.data_dir, tmp_path / "backup")
    first.start()
    cluster.wait_for(topic, seen_by=2, leader=2, in_sync={1, 2})
    second.connect().produce(topic, b"new")
    second.stop()
    first.stop()
    shutil.rmtree(first.data_dir)
    shutil.copytree(tmp_path / "backup", first.data_dir)
    assert first.start().events("data directory is older than this broker's last run")
    second.start()
    assert values(cluster, topic) == [b"old", b"new"]


@pytest.mark.long
def test_init_checks_first_and_the_node_can_run_alone_until_the_cluster_has_started(
    start_cluster, start_cordwood, tmp_path
):
    node = start_cordwood()
    alone, before = dict(node.settings), node.connect().create_topic()
    node.stop()
    cluster = start_cluster(0)
    cluster.adopt(node)
    clustered = dict(node.settings)

    def refusal(settings):
        node.settings = clustered | settings
        return cluster_command(node, "init", status=1)

    unnamed = {"inter.broker.listener.name": None, "security.inter.broker.protocol": "SSL"}
    assert "needs inter.broker.listener.name" in refusal(unnamed)
    with socket.create_server((LOOPBACK, node.port)):
        assert "the port is in use" in refusal({})
    cluster.etcd.call("kv/put", key=encoded("/shared/theirs"), value="")
    assert "other keys, such as theirs" in refusal({"cordwood.etcd.prefix": "/shared"})
    assert not cluster.etcd.rows("cluster")

    node.settings = clustered
    cluster_command(node, "init")
    node.settings = alone
    between = node.start().connect().create_topic()
    node.stop()
    node.settings = clustered
    with pytest.raises(StartFailed, match="no current copy"):
        node.start()
    old_metadata = shutil.copytree(node.data_dir, tmp_path / "old")
    cluster_command(node, "init")
    assert {each.name for each in node.start().connect().metadata().topics} == {before, between}
    node.stop()
    assert not list(node.data_dir.glob("metadata.sqlite3*"))
    assert "part of a cluster already" in refusal({})

    # A backup from before the cluster has run on alone: neither history may replace the other.
    node.settings = alone | {"log.dirs": old_metadata}
    node.start().connect().create_topic()
    node.stop()
    assert "Both are unchanged" in refusal({"log.dirs": old_metadata})
    with pytest.raises(StartFailed, match="Both are unchanged"):
        node.start()
    assert (old_metadata / "metadata.sqlite3").exists()
