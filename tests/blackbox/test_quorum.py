"""DescribeQuorum."""

import pytest

from harness.client import succeeded
from harness.waiting import wait_until
from protocol.messages.describe_quorum import DescribeQuorumRequest, PartitionData, TopicData


def quorum_of(client):
    request = DescribeQuorumRequest([TopicData("__cluster_metadata", [PartitionData(0)])])
    return succeeded(client.call(request)).topics[0].partitions[0]


@pytest.mark.one_node
def test_a_single_node_is_its_own_quorum_whose_offset_follows_the_metadata(broker, client):
    before = succeeded(quorum_of(client))
    assert before.leader_id == broker.node_id and before.observers == []
    (voter,) = before.current_voters
    assert voter.replica_id == broker.node_id and voter.log_end_offset >= before.high_watermark
    client.create_topic()
    wait_until(lambda: quorum_of(client).high_watermark > before.high_watermark)
