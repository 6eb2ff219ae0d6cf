"""Who leads after a failure, and what the others then hold."""

import os

import pytest

from harness.batches import batch
from harness.brokers import StartFailed
from harness.client import produce_request, succeeded
from harness.etcd import encoded
from harness.links import ETCD
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.elect_leaders import ElectLeadersRequest, TopicPartitions

ALL = [1, 2, 3]
NO_LEADER = -1
PREFERRED, UNCLEAN = 0, 1


def elect(client, topic, kind):
    reply = client.call(ElectLeadersRequest(kind, [TopicPartitions(topic, [0])]))
    return reply.replica_election_results[0].partition_result[0].error_code


def values_at(cluster, node, topic):
    client = cluster.brokers[node].connect()
    client.wait_for_leaders(topic)
    return client.values(topic)


def test_a_killed_leader_is_replaced_and_comes_back_as_a_follower(cluster):
    topic = cluster.create_topic(ALL)
    producer = {"producer_id": cluster.brokers[3].connect().new_producer_id(), "producer_epoch": 0}
    cluster.brokers[1].connect().produce(topic, b"a", base_sequence=0, **producer)
    cluster.brokers[1].kill()

    assert cluster.wait_for(topic, leader=2, in_sync={2, 3}).leader_epoch == 1
    successor = cluster.brokers[2].connect()
    assert successor.produce(topic, b"a", base_sequence=0, **producer) == 0  # known as a retry
    assert successor.produce(topic, b"b", base_sequence=1, **producer) == 1
    assert elect(successor, topic, PREFERRED) == ErrorCode.PREFERRED_LEADER_NOT_AVAILABLE

    cluster.start(1)
    cluster.wait_for(topic, seen_by=2, in_sync={1, 2, 3})
    assert elect(successor, topic, PREFERRED) == ErrorCode.NONE
    assert values_at(cluster, 1, topic) == [b"a", b"b"]


def test_sigterm_hands_leadership_over_before_the_broker_goes(start_cluster):
    cluster = start_cluster(settings={"broker.session.timeout.ms": 600_000})
    topic = cluster.create_topic(ALL, [2, 3, 1], [3, 1, 2])
    for node in ALL:  # one of them is the controller
        assert cluster.brokers[node].stop() == 0
        assert not cluster.brokers[node].events("leadership not handed over")
        cluster.start(node)
        assert node not in [each.leader_id for each in cluster.partitions(topic, seen_by=node)]
        for index in range(3):
            cluster.wait_for(topic, index, seen_by=node, in_sync={1, 2, 3})


def test_a_deposed_leader_acknowledges_nothing_and_drops_what_only_it_holds(cluster):
    topic, stale = cluster.create_topic(ALL), cluster.brokers[1].connect()
    stale.produce(topic, b"committed")
    cluster.isolate(1)
    succeeded(stale.try_produce(topic, batch(b"at risk"), acks=1))
    stale.send(produce_request(topic, batch(b"never acknowledged")), 9)

    cluster.wait_for(topic, seen_by=2, leader=2)
    cluster.brokers[2].connect().produce(topic, b"new")
    cluster.links.heal()
    (result,) = stale.receive().responses[0].partition_responses
    assert result.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    cluster.wait_for(topic, seen_by=2, in_sync={1, 2, 3})
    cluster.wait_for_agreement(topic)
    assert b"never" not in cluster.stored(1, topic)
    assert values_at(cluster, 2, topic)[-1] == b"new"


def test_after_a_power_cut_the_longest_log_leads_and_never_an_emptied_disk(cluster):
    topic = cluster.create_topic(ALL, config={"cordwood.write.caching": True})
    client = cluster.brokers[1].connect()
    for value in (b"a", b"b", b"c"):
        client.produce(topic, value)
    cluster.etcd.kill()
    for node in ALL:
        cluster.brokers[node].kill()
    cluster.wipe(1)
    (segment,) = cluster.brokers[2].partition_dir(topic).glob("*.log")
    os.truncate(segment, len(batch(b"a")))
    cluster.etcd.start()
    wait_until(lambda: not cluster.etcd.call("lease/leases").get("leases"))

    cluster.start(1, 2)
    cluster.brokers[1].connect().produce(cluster.create_topic([1, 2]), b"the rest works")
    assert cluster.partitions(topic)[0].leader_id == NO_LEADER
    cluster.start(3)
    cluster.wait_for(topic, seen_by=3, leader=3, in_sync={1, 2, 3})
    assert values_at(cluster, 3, topic) == [b"a", b"b", b"c"]
    cluster.wait_for_agreement(topic)


def test_a_replica_that_is_out_of_sync_leads_only_if_somebody_says_so(cluster):
    topic = cluster.create_topic([1, 2], config={"min.insync.replicas": 1})
    client = cluster.brokers[1].connect()
    client.produce(topic, b"on both")
    cluster.brokers[2].stop()
    client.produce(topic, b"on one")
    cluster.brokers[1].kill()
    cluster.start(2)
    cluster.wait_for(topic, leader=NO_LEADER, in_sync=set())

    operator = cluster.brokers[3].connect()
    wait_until(lambda: elect(operator, topic, UNCLEAN) == ErrorCode.NONE)  # once 2 has reported
    assert values_at(cluster, 2, topic) == [b"on both"]
    cluster.start(1)
    cluster.wait_for(topic, in_sync={1, 2})
    cluster.wait_for_agreement(topic, nodes=[1, 2])


def test_a_second_broker_with_a_running_ones_id_is_refused(cluster):
    second = cluster.add({"node.id": 1})
    with pytest.raises(StartFailed, match=r"Another running broker has node\.id 1"):
        second.start()


def test_a_replica_that_lost_records_to_damage_copies_them_again(cluster):
    topic = cluster.create_topic(ALL, config={"segment.bytes": 1 << 20})
    client = cluster.brokers[1].connect()
    for number in range(3):
        client.produce(topic, bytes([number]) * 600_000)
    cluster.brokers[2].stop()
    first = sorted(cluster.brokers[2].partition_dir(topic).glob("*.log"))[0]
    os.truncate(first, 1000)
    cluster.links.cut((1, 2))
    cluster.start(2)
    cluster.brokers[2].restart()
    cluster.links.heal()
    cluster.wait_for(topic, in_sync={1, 2, 3})
    cluster.wait_for_agreement(topic)


def test_a_deposed_controller_commits_nothing(cluster):
    old = wait_until(cluster.controller)
    first, second = sorted(set(ALL) - {old})
    topic = cluster.create_topic([first, second], config={"min.insync.replicas": 1})
    # It hears that the leader is gone and decides on a successor, but its write is held up.
    cluster.brokers[first].kill()
    cluster.links.hold(encoded("/cordwood/controller/id").encode(), old, ETCD)
    wait_until(lambda: cluster.links.is_cut(old, ETCD))
    wait_until(lambda: cluster.controller() == second)
    cluster.wait_for(topic, seen_by=second, leader=second)
    cluster.start(first)
    cluster.wait_for(topic, seen_by=second, in_sync={first, second})
    assert elect(cluster.brokers[second].connect(), topic, PREFERRED) == ErrorCode.NONE

    cluster.links.heal()
    wait_until(lambda: cluster.brokers[old].events("lease lost, registering again"))
    assert cluster.wait_for(topic, seen_by=old, leader=first).leader_epoch == 2
    assert cluster.controller() == second


def test_leadership_returns_to_the_preferred_replica_by_itself(start_cluster):
    settings = {"leader.imbalance.check.interval.seconds": 1, "cordwood.etcd.prefix": "/other"}
    cluster = start_cluster(2, settings)
    topic = cluster.create_topic([1, 2], config={"flush.messages": 1})
    cluster.brokers[1].connect().produce(topic, b"synced on both")
    cluster.brokers[1].restart()
    assert cluster.wait_for(topic, leader=1).leader_epoch == 2
    assert values_at(cluster, 1, topic) == [b"synced on both"]
