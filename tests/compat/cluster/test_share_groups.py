"""A share group follows its partition's leader, and the coordinator of its state."""

from harness.batches import Record
from harness.clustered import RoutingClient
from harness.share import (
    ACCEPT,
    QUICK_SHARE_GROUPS,
    REJECT,
    RELEASE,
    ShareMember,
    new_share_group,
    wait_for_lag,
)
from harness.waiting import wait_until
from tests.broker.admin.api import Api


def test_a_queue_outlives_its_leader_and_any_broker_redrives_it(start_cluster):
    cluster = start_cluster(settings=QUICK_SHARE_GROUPS)
    with RoutingClient(cluster.brokers) as client:
        compacted = {"cleanup.policy": "compact"}
        client.create_topic(1, compacted, name="__consumer_offsets", leader=2)
        client.create_topic(1, compacted, name="__share_group_state", leader=1)
        enabled = {"errors.deadletterqueue.group.enable": True}
        client.create_topic(1, enabled, name="dlq.jobs", leader=3)
        topic = client.create_topic()
        group = new_share_group(client, {"errors.deadletterqueue.topic.name": "dlq.jobs"})
        client.produce(topic, b"held", b"accepted", b"released", Record(b"k", b"rejected"))
        member = ShareMember(client, group, topic).join()
        member.take()
        assert not member.acknowledge((1, 3, ACCEPT, RELEASE, REJECT))
        wait_for_lag(client, group, 2)
        cluster.brokers[1].kill()

    cluster.wait_for(topic, 0, seen_by=2, leader=2)
    with cluster.brokers[2].connect() as client:
        successor = ShareMember(client, group, topic).join()

        def fetched():
            reply = client.call(successor.fetch_request())
            is_ready = not any(p.error_code for t in reply.responses for p in t.partitions)
            return is_ready and successor.acquired(reply)

        assert wait_until(fetched) == {0: 1, 2: 2}
        api = Api(cluster.brokers[3])
        assert api.post(f"/api/v1/queues/{group}/redrive") == {"sent": 1, "skipped": 0}
        assert successor.take() == {4: 1}
        assert successor.records[0][:2] == (b"k", b"rejected")
        (queue,) = api.get("/api/v1/queues")["queues"]
        assert (queue["in_flight"], queue["dead"], queue["dead_letters"]) == (3, 1, 0)
