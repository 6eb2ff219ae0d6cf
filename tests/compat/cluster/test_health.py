"""A cluster says when it is unwell, and knows every group's lag."""

import os
import signal

import pytest

from harness.batches import now_ms
from harness.client import new_topic, unique_name
from harness.transactions import GROUP_KEY, find_coordinator
from harness.waiting import wait_until
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from tests.broker.admin.api import Api, commit
from tests.broker.cli.running import Commands


def wait_for_kinds(api, *kinds):
    def found():
        return {each["kind"] for each in api.get("broker")["unwell"]}

    wait_until(lambda: found() == set(kinds), f"the reasons {kinds}")


def test_a_broker_that_dies_and_an_etcd_that_fails_are_reported(start_cluster):
    cluster = start_cluster(2)
    api, alone = Api(cluster.brokers[1]), cluster.create_topic([2], [2])
    shared = cluster.create_topic([2, 1])
    wait_for_kinds(api)
    assert api.metrics()["etcd_up",] == api.metrics()["broker_running", "2"] == 1

    cluster.brokers[2].kill()
    cluster.wait_for(shared, leader=1, in_sync={1})
    wait_for_kinds(api, "leaderless", "under_replicated")
    found = api.metrics()
    assert found["offline_partitions",] == 2
    assert found["under_replicated_partitions",] == found["under_min_isr_partitions",] == 1
    assert found["unwell", "leaderless"] == found["controller",] == 1
    assert found["leader_elections_total", "clean"] == 1
    assert found["leader_elections_total", "unclean"] == found["broker_running", "2"] == 0
    assert api.send("GET", "/healthz").status == 200
    assert api.send("GET", "/readyz?exclude=leaderless").status == 503
    assert api.send("GET", "/readyz?exclude=leaderless,under_replicated").status == 200
    said = Commands(cluster.brokers[1])("health", "--strict", "--admin", api.url, status=1)
    assert f"{alone}-0, {alone}-1 are without a leader" in said
    assert f"{shared}-0 is short of in-sync replicas" in said

    cluster.start(2)
    wait_for_kinds(api)
    assert api.metrics()["offline_partitions",] == 0

    cluster.etcd.kill()
    wait_for_kinds(api, "etcd_down")
    found = api.metrics()
    assert found["etcd_up",] == 0
    assert sum(value for key, value in found.items() if key[0] == "etcd_failures_total") > 0
    cluster.etcd.start()
    wait_for_kinds(api)
    cluster.etcd.restore_snapshot()  # there is none, so it is empty
    wait_for_kinds(api, "etcd_metadata_lost")
    assert api.metrics()["etcd_up",] == 0


@pytest.mark.long
def test_an_etcd_that_hangs_or_is_full_is_reported_until_it_is_mended(start_cluster):
    cluster = start_cluster(1)
    api, etcd, client = Api(cluster.brokers[1]), cluster.etcd, cluster.brokers[1].connect()
    alarm = {"alarm": "NOSPACE", "memberID": etcd.call("maintenance/status")["header"]["member_id"]}
    etcd.call("maintenance/alarm", action="ACTIVATE", **alarm)
    client.try_create_topic(new_topic(unique_name(), replication_factor=1))
    calls = api.metrics()["etcd_request_duration_seconds_count",]
    wait_until(lambda: api.metrics()["etcd_request_duration_seconds_count",] > calls + 12)
    assert b"out of space" in api.send("GET", "/readyz").body
    etcd.call("maintenance/alarm", action="DEACTIVATE", **alarm)
    wait_for_kinds(api)
    os.kill(etcd.pid, signal.SIGSTOP)
    wait_for_kinds(api, "etcd_down")
    os.kill(etcd.pid, signal.SIGCONT)
    wait_for_kinds(api)


@pytest.mark.long
def test_an_unclean_election_is_counted(start_cluster):
    cluster = start_cluster(2, {"min.insync.replicas": 1, "unclean.leader.election.enable": "true"})
    topic = cluster.create_topic([1, 2])
    cluster.brokers[2].stop()
    cluster.wait_for(topic, in_sync={1})
    cluster.brokers[1].stop()
    cluster.start(2)
    cluster.wait_for(topic, leader=2)
    found = Api(cluster.brokers[2]).metrics()
    assert [found["leader_elections_total", kind] for kind in ("clean", "unclean")] == [0, 1]


def test_a_coordinator_knows_the_lag_in_partitions_that_others_lead(start_cluster):
    cluster = start_cluster(
        2, {"offsets.topic.num.partitions": 1, "replica.lag.time.max.ms": 60_000}
    )
    topic, group = cluster.create_topic([1], [2]), unique_name("group")
    for index, broker in enumerate(cluster.brokers.values()):
        for hours in (3, 1 + index):
            timestamp = now_ms() - hours * 3_600_000
            broker.connect().produce(topic, b"a", b"b", partition=index, timestamp=timestamp)
    find_coordinator(cluster.brokers[1].connect(), group, GROUP_KEY)
    coordinator = cluster.wait_for("__consumer_offsets").leader_id
    api, other = Api(cluster.brokers[coordinator]), 3 - coordinator
    own, others = coordinator - 1, other - 1  # the partitions that they lead
    commit(cluster.brokers[coordinator].connect(), group, topic, 2 + own, own)
    cluster.brokers[other].connect().try_delete_records(topic, 1, others)
    assert [each["lag"] for each in api.get(f"groups/{group}")["uncommitted"]] == [3]
    commit(cluster.brokers[coordinator].connect(), group, topic, 2 + others, others)
    found = api.metrics()
    assert [found["group_lag", group, index, topic] for index in "01"] == [2, 1]
    assert [found["group_lag_seconds", group, index, topic] // 3600 for index in "01"] == [1, 2]
    assert api.get(f"groups/{group}")["lag"] == 3

    cluster.links.cut((coordinator, other))
    known = [key[2] for key in api.metrics() if key[0] == "group_lag"]
    assert known == [str(coordinator - 1)]

    # Nor does a scrape wait for a commit that cannot be replicated.
    stuck = OffsetCommitRequestTopic(topic, [OffsetCommitRequestPartition(0, 4)])
    cluster.brokers[coordinator].connect().send(OffsetCommitRequest(group, topics=[stuck]), 8)
    wait_until(lambda: api.metrics()["group_offset", group, "0", topic] == 4)
