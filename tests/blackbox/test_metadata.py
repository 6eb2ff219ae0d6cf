"""Metadata, DescribeCluster and FindCoordinator: how a client finds its way."""

import pytest

from harness.batches import batch
from harness.client import succeeded, unique_name
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.describe_cluster import DescribeClusterRequest
from protocol.messages.find_coordinator import FindCoordinatorRequest
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from protocol.uuids import ZERO_UUID, random_uuid

GROUP, TRANSACTION = 0, 1


def names(reply):
    return {topic.name for topic in reply.topics}


def by_id(client, topic_id):
    wanted = MetadataRequestTopic(topic_id=topic_id, name=None)
    return client.call(MetadataRequest(topics=[wanted]), 12).topics[0]


@pytest.mark.parametrize("version", range(13))
@pytest.mark.one_node
def test_metadata_describes_the_broker_and_a_topic(broker, client, create_topic, version):
    topic = create_topic(3)
    reply = client.metadata([topic], create=True, version=version)
    node = broker.node_id

    assert [(b.node_id, b.host, b.port) for b in reply.brokers] == [
        (node, broker.host, broker.port)
    ]
    assert reply.controller_id == (node if version >= 1 else -1)
    assert bool(reply.cluster_id) == (version >= 2)
    (described,) = map(succeeded, reply.topics)
    assert (described.name, described.is_internal) == (topic, False)
    assert (described.topic_id != ZERO_UUID) == (version >= 10)
    assert sorted(p.partition_index for p in described.partitions) == [0, 1, 2]
    for partition in map(succeeded, described.partitions):
        assert partition.leader_id == node
        assert partition.leader_epoch == (0 if version >= 7 else -1)
        assert partition.replica_nodes == partition.isr_nodes == [node]
        assert partition.offline_replicas == []


def test_an_empty_list_means_all_topics_only_at_version_0(client, topic):
    assert topic in names(client.metadata([], version=0))
    assert names(client.metadata([], version=1)) == set()
    assert topic in names(client.metadata(None, version=1))
    assert topic in names(client.metadata(None, version=12))


def test_a_topic_named_twice_is_described_once(client, topic):
    assert len(client.metadata([topic, topic]).topics) == 1


def test_a_topic_is_found_by_its_id(client, topic):
    topic_id = client.metadata([topic]).topics[0].topic_id
    assert succeeded(by_id(client, topic_id)).name == topic


def test_an_unknown_topic_id_is_echoed_with_an_error(client):
    topic_id = random_uuid()
    found = by_id(client, topic_id)
    assert (found.error_code, found.topic_id) == (ErrorCode.UNKNOWN_TOPIC_ID, topic_id)
    assert found.name is None


def test_an_unknown_topic_is_not_created_unless_the_client_allows_it(client):
    name = unique_name()
    (found,) = client.metadata([name], create=False).topics
    assert (found.error_code, found.partitions) == (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, [])
    client.create_topic(name=name)


@pytest.mark.parametrize("version", [0, 3, 4, 12])
@pytest.mark.one_node
def test_asking_for_an_unknown_topic_creates_it(client, version):
    name = unique_name()
    client.metadata([name], create=version >= 4, version=version)  # older versions lack the flag
    client.wait_for_leaders(name)
    assert len(client.metadata([name]).topics[0].partitions) == 1


@pytest.mark.cordwood_only("Kafka first answers that the topic is unknown")
@pytest.mark.one_node
def test_an_auto_created_topic_is_ready_in_the_first_reply(broker, client):
    name = unique_name()
    (created,) = client.metadata([name], create=True).topics
    assert [p.leader_id for p in succeeded(created).partitions] == [broker.node_id]
    assert client.produce(name, b"at once") == 0


@pytest.mark.one_node
def test_several_clients_may_auto_create_one_topic_at_once(connect):
    name = unique_name()
    clients = [connect() for _ in range(5)]
    for client in clients:
        client.send(MetadataRequest(topics=[MetadataRequestTopic(name=name)]), 12)
    found = [client.receive().topics[0] for client in clients]
    clients[0].wait_for_leaders(name)
    topic_id = clients[0].metadata([name]).topics[0].topic_id
    assert {each.topic_id for each in found} <= {topic_id, ZERO_UUID}
    assert ErrorCode.TOPIC_ALREADY_EXISTS not in {each.error_code for each in found}


@pytest.mark.parametrize("create", [True, False])
def test_an_illegal_name_is_reported_as_such(client, create):
    (found,) = client.metadata(["../outside"], create=create).topics
    assert found.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION


def test_auto_creation_uses_num_partitions(start_broker):
    client = start_broker({"num.partitions": 4}).connect()
    client.metadata(["made"], create=True)
    client.wait_for_leaders("made", 4)
    assert len(client.metadata(["made"]).topics[0].partitions) == 4


def test_auto_creation_can_be_switched_off(start_broker):
    client = start_broker({"auto.create.topics.enable": False}).connect()
    (found,) = client.metadata(["wanted"], create=True).topics
    assert found.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    client.create_topic(name="wanted")


@pytest.mark.parametrize("version", range(2))
@pytest.mark.one_node
def test_describe_cluster_agrees_with_metadata(broker, client, version):
    reply = succeeded(client.call(DescribeClusterRequest(), version))
    assert reply.cluster_id == client.metadata([]).cluster_id
    assert reply.controller_id == broker.node_id
    assert [(b.broker_id, b.host, b.port) for b in reply.brokers] == [
        (broker.node_id, broker.host, broker.port)
    ]


def test_a_broker_does_not_describe_controller_endpoints(client):
    reply = client.call(DescribeClusterRequest(endpoint_type=2), 1)
    assert reply.error_code == ErrorCode.MISMATCHED_ENDPOINT_TYPE


def find_coordinators(client, keys, key_type, version):
    request = FindCoordinatorRequest(key=keys[0], coordinator_keys=keys, key_type=key_type)

    def found():
        reply = client.call(request, version)
        entries = reply.coordinators if version >= 4 else [reply]
        return entries[0].error_code != ErrorCode.COORDINATOR_NOT_AVAILABLE and entries

    return wait_until(found)


@pytest.mark.parametrize(
    ("key_type", "version"),
    [*((GROUP, v) for v in range(5)), *((TRANSACTION, v) for v in range(1, 5))],
)
@pytest.mark.one_node
def test_the_only_broker_coordinates_everything(broker, client, key_type, version):
    (found,) = map(succeeded, find_coordinators(client, ["any"], key_type, version))
    assert (found.node_id, found.host, found.port) == (broker.node_id, broker.host, broker.port)


def test_several_coordinators_are_found_in_one_request(client):
    found = find_coordinators(client, ["a", "b", "c"], GROUP, 4)
    assert [succeeded(entry).key for entry in found] == ["a", "b", "c"]


@pytest.mark.one_node
def test_the_offsets_topic_is_internal_and_closed_to_clients(client):
    offsets = "__consumer_offsets"
    client.metadata([offsets], create=True)
    client.wait_for_leaders(offsets)
    assert client.metadata([offsets]).topics[0].is_internal
    assert client.try_produce(offsets, batch(b"x")).error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
    assert client.try_delete_records(offsets, 0).error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
