"""Topics, moves and growth, through any broker."""

import json
from base64 import b64decode
from contextlib import closing

import pytest
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from harness.brokers import StartFailed
from harness.client import new_topic, succeeded, unique_name
from harness.etcd import under
from harness.kafka import run_tool
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    ReassignablePartition,
    ReassignableTopic,
)
from protocol.messages.list_partition_reassignments import ListPartitionReassignmentsRequest
from tests.compat.cluster.commands import cluster_command

NOTES_CONFIG = [
    "cleanup.policy=compact",
    "min.cleanable.dirty.ratio=0.3",
    "min.compaction.lag.ms=60000",
    "delete.retention.ms=86400000",
    "segment.bytes=268435456",
]


def move(client, topic, replicas):
    wanted = [ReassignableTopic(topic, [ReassignablePartition(0, replicas)])]
    reply = client.call(AlterPartitionReassignmentsRequest(topics=wanted))
    return reply.responses[0].partitions[0].error_code


def test_kafkas_tools_create_three_replicas_drain_a_broker_and_elect(start_cluster, tmp_path):
    cluster = start_cluster(settings={"broker.session.timeout.ms": 10_000})
    server = ["--bootstrap-server", cluster.brokers[2].bootstrap]
    configs = [part for each in NOTES_CONFIG for part in ("--config", each)]
    shape = ["--partitions", 6, "--replication-factor", 3]
    run_tool("TopicCommand", *server, "--create", "--topic", "users", *shape, *configs)
    report = json.loads(run_tool("LogDirsCommand", *server, "--describe").stdout.splitlines()[-1])
    held = {each["broker"]: len(each["logDirs"][0]["partitions"]) for each in report["brokers"]}
    assert held == {1: 6, 2: 6, 3: 6}
    assert sorted(each.leader_id for each in cluster.partitions("users")) == [1, 1, 2, 2, 3, 3]

    cluster.add().start()
    plan = [{"topic": "users", "partition": index, "replicas": [4, 2, 3]} for index in range(6)]
    (tmp_path / "plan.json").write_text(json.dumps({"version": 1, "partitions": plan}))
    reassign = ["reassign.ReassignPartitionsCommand", *server]
    reassign += ["--reassignment-json-file", tmp_path / "plan.json"]
    run_tool(*reassign, "--execute")
    wait_until(lambda: not any(cluster.brokers[1].data_dir.glob("users-*")), "broker 1 to drain")
    assert run_tool(*reassign, "--verify").stdout.count("is completed") == 6
    run_tool(
        "LeaderElectionCommand", *server, "--election-type", "preferred", "--all-topic-partitions"
    )
    for index in range(6):
        cluster.wait_for("users", index, leader=4, replicas=[4, 2, 3])


def test_a_move_keeps_the_records_and_can_be_called_off(cluster):
    topic, client = cluster.create_topic([1, 2]), cluster.brokers[1].connect()
    client.produce(topic, b"kept")
    cluster.brokers[3].stop()
    assert move(client, topic, [2, 9]) == ErrorCode.INVALID_REPLICA_ASSIGNMENT
    assert move(client, topic, [3, 2]) == ErrorCode.NONE
    (moving,) = client.call(ListPartitionReassignmentsRequest()).topics[0].partitions
    assert (moving.adding_replicas, moving.removing_replicas) == ([3], [1])
    assert move(client, topic, None) == ErrorCode.NONE
    assert move(client, topic, None) == ErrorCode.NO_REASSIGNMENT_IN_PROGRESS

    assert move(client, topic, [3, 2]) == ErrorCode.NONE
    cluster.start(3)
    cluster.wait_for(topic, seen_by=3, leader=3, replicas=[3, 2])
    assert cluster.brokers[3].connect().values(topic) == [b"kept"]
    wait_until(lambda: not cluster.brokers[1].partition_dir(topic).exists())


def test_one_key_commits_a_thousand_partitions_and_an_absent_broker_hears_of_their_end(
    start_cluster,
):
    cluster = start_cluster(settings={"broker.session.timeout.ms": 20_000}, cuttable=False)
    topic, client = unique_name(), cluster.brokers[3].connect()
    before = cluster.etcd.revision()
    succeeded(client.try_create_topic(new_topic(topic, 1000, replication_factor=3)))
    written = cluster.etcd.call("kv/range", **under("/cordwood"), min_mod_revision=before + 1)
    versions = {b64decode(each["key"]).decode(): each["version"] for each in written["kvs"]}
    assert {key: n for key, n in versions.items() if "/copies/" not in key} == {
        f"/cordwood/topics/{topic}": "1"
    }
    last = cluster.partitions(topic, seen_by=3)[999]
    cluster.wait_for(topic, 999, seen_by=last.leader_id)
    cluster.brokers[last.leader_id].connect().produce(topic, b"x", partition=999)

    cluster.brokers[1].stop()
    assert {each.leader_id for each in cluster.partitions(topic, seen_by=3)} <= {2, 3}
    client.delete_topic(topic)
    cluster.start(1)
    wait_until(lambda: not any(cluster.brokers[1].data_dir.glob(f"{topic}-*")))


def test_replicas_are_spread_over_racks_and_never_clamped(start_cluster):
    cluster = start_cluster(0, {"cordwood.replication.clamp": True})
    for rack in "aabb":
        cluster.add({"broker.rack": rack})
    cluster.start()
    topic, client = unique_name(), cluster.brokers[1].connect()
    wait_until(lambda: [b.rack for b in client.metadata([]).brokers] == list("aabb"))
    succeeded(client.try_create_topic(new_topic(topic, 8, replication_factor=2)))
    for each in cluster.partitions(topic):
        assert sorted(node > 2 for node in each.replica_nodes) == [False, True]
    refused = client.try_create_topic(new_topic(unique_name(), replication_factor=5))
    assert refused.error_code == ErrorCode.INVALID_REPLICATION_FACTOR


def test_a_single_node_starts_a_cluster_and_its_internal_topics_gain_replicas(
    start_cluster, start_cordwood
):
    def consumer(broker):
        return closing(KafkaConsumer(bootstrap_servers=broker.bootstrap, group_id="readers"))

    first = start_cordwood()
    client = first.connect()
    topic, cluster_id = client.create_topic(), client.metadata([]).cluster_id
    client.produce(topic, b"old")
    old_producer = client.new_producer_id()
    with consumer(first) as reader:
        reader.commit({TopicPartition(topic, 0): OffsetAndMetadata(1, "", -1)})
    first.stop()

    cluster = start_cluster(0)
    cluster.adopt(first)
    with pytest.raises(StartFailed, match="cordwood cluster init"):
        first.start()
    cluster_command(first, "init")
    first.start()
    cluster.add(), cluster.add()
    cluster.start()
    client = first.connect()
    assert (client.metadata([]).cluster_id, client.values(topic)) == (cluster_id, [b"old"])
    assert cluster.brokers[2].connect().new_producer_id() > old_producer

    for index in range(3):
        cluster.wait_for("__consumer_offsets", index, in_sync={1, 2, 3})
    first.stop()
    with consumer(cluster.brokers[2]) as reader:
        assert reader.committed(TopicPartition(topic, 0)) == 1

    first.settings["cordwood.etcd.endpoints"] = None
    with pytest.raises(StartFailed, match="belongs to a cluster, whose metadata is in etcd"):
        first.start()
