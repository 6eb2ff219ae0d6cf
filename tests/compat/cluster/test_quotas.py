"""Quotas, replication throttles and DescribeQuorum across brokers."""

import pytest

from harness.batches import batch
from harness.client import produce_request, succeeded
from harness.quotas import quotas, set_quota
from harness.waiting import wait_until
from protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    ReassignablePartition,
    ReassignableTopic,
)
from tests.blackbox.test_configs import BROKER, DELETE, SET, edit
from tests.blackbox.test_quorum import quorum_of
from tests.broker.admin.api import Api

LARGE = b"x" * 600_000  # a fetch takes one at a time


@pytest.mark.parametrize(("side", "node"), [("leader", 1), ("follower", 2)])
def test_a_throttle_holds_back_a_move_and_no_replica_in_sync(start_cluster, side, node):
    cluster = start_cluster(2, {"min.insync.replicas": 1, "replica.lag.time.max.ms": 30_000})
    client, throttled = cluster.brokers[1].connect(), cluster.brokers[node]
    rate, listing = f"{side}.replication.throttled.rate", f"{side}.replication.throttled.replicas"
    succeeded(edit(throttled.connect(), BROKER, node, (rate, SET, "1000")))
    moving = cluster.create_topic([1], config={listing: f"0:{node}"})
    unlisted = cluster.create_topic([1], config={listing: f"1:{node},0:9"})
    in_sync = cluster.create_topic([1, 2], config={listing: "*"})

    def move(topic):
        for _ in range(3):
            client.produce(topic, LARGE)
        topics = [ReassignableTopic(topic, [ReassignablePartition(0, [1, 2])])]
        succeeded(client.call(AlterPartitionReassignmentsRequest(topics=topics)))

    move(moving)
    counter = f'cordwood_throttled_total{{quota="{rate}"}}'.encode()
    wait_until(lambda: counter in Api(throttled).send("GET", "/metrics").body, "the throttle")
    move(unlisted)
    cluster.wait_for(unlisted, in_sync={1, 2})
    for _ in range(3):
        client.produce(in_sync, LARGE)
    cluster.wait_for_agreement(in_sync)
    assert len(cluster.stored(2, moving)) < 2 * len(LARGE)

    succeeded(edit(throttled.connect(), BROKER, node, (rate, DELETE, None)))
    cluster.wait_for(moving, in_sync={1, 2})
    cluster.wait_for_agreement(moving)


def test_every_broker_follows_a_quota_and_names_the_controller(start_cluster):
    cluster = start_cluster(2)
    first, second = (broker.connect() for broker in cluster.brokers.values())
    topic = cluster.create_topic([2, 1])
    set_quota(first, {"client-id": None}, producer_byte_rate=1, consumer_byte_rate=1)
    wait_until(lambda: quotas(second) == quotas(first))
    for _ in range(3):  # which a follower that counted as a consumer would not copy
        with cluster.brokers[2].connect() as producer:
            reply = producer.call(produce_request(topic, batch(b"x" * 1000)), 9)
        assert succeeded(reply.responses[0].partition_responses[0]) and reply.throttle_time_ms
    cluster.wait_for(topic, in_sync={1, 2})

    for client in (first, second):
        quorum, controller = succeeded(quorum_of(client)), cluster.controller()
        assert [each.replica_id for each in quorum.current_voters] == [quorum.leader_id]
        assert [each.replica_id for each in quorum.observers] == [3 - controller]
        assert quorum.leader_id == controller
