"""CreateTopics, DeleteTopics and CreatePartitions."""

import pytest

from harness.batches import batch
from harness.client import TIMEOUT_MS, fetch_request, new_topic, succeeded, unique_name
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.create_partitions import (
    CreatePartitionsAssignment,
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from protocol.messages.create_topics import CreatableReplicaAssignment, CreateTopicsRequest
from protocol.messages.delete_topics import DeleteTopicsRequest, DeleteTopicState
from protocol.uuids import ZERO_UUID, random_uuid, uuid_to_text

TOPIC_OVERRIDE, DEFAULT = 1, 5


def described(client, name):
    return client.metadata([name]).topics[0]


def assigned_topic(name, replicas, partitions=-1):
    topic = new_topic(name, partitions, replication_factor=-1)
    topic.assignments = [
        CreatableReplicaAssignment(partition_index=index, broker_ids=brokers)
        for index, brokers in replicas.items()
    ]
    return topic


def delete(client, *names, ids=(), version=6):
    topics = [DeleteTopicState(name=name) for name in names]
    topics += [DeleteTopicState(topic_id=topic_id) for topic_id in ids]
    request = DeleteTopicsRequest(topics=topics, topic_names=list(names), timeout_ms=TIMEOUT_MS)
    return client.call(request, version).responses


def grow(client, name, count, replicas=None, *, version=3, **fields):
    assignments = replicas and [CreatePartitionsAssignment(broker_ids=ids) for ids in replicas]
    topics = [CreatePartitionsTopic(name=name, count=count, assignments=assignments)]
    request = CreatePartitionsRequest(topics=topics, timeout_ms=TIMEOUT_MS, **fields)
    return client.call(request, version).results[0]


@pytest.mark.parametrize("version", range(2, 8))
@pytest.mark.one_node
def test_a_topic_is_created(client, version):
    name = unique_name()
    result = succeeded(client.try_create_topic(new_topic(name, 2, {"retention.ms": 5}), version))
    client.wait_for_leaders(name, 2)

    assert (result.name, result.error_message) == (name, None)
    assert result.topic_id == (described(client, name).topic_id if version >= 7 else ZERO_UUID)
    if version >= 5:
        assert (result.num_partitions, result.replication_factor) == (2, 1)
        configs = {entry.name: (entry.value, entry.config_source) for entry in result.configs}
        assert configs["retention.ms"] == ("5", TOPIC_OVERRIDE)
        assert configs["cleanup.policy"] == ("delete", DEFAULT)


@pytest.mark.one_node
def test_minus_one_means_the_brokers_default(client):
    result = succeeded(client.try_create_topic(new_topic(unique_name(), -1, None, -1)))
    assert (result.num_partitions, result.replication_factor) == (1, 1)


def test_replicas_can_be_assigned_by_hand(broker, client):
    topic = assigned_topic(unique_name(), {0: [broker.node_id], 1: [broker.node_id]})
    assert succeeded(client.try_create_topic(topic)).num_partitions == 2
    client.wait_for_leaders(topic.name, 2)


@pytest.mark.parametrize(
    ("replicas", "partitions", "error"),
    [
        ({0: [99]}, -1, ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        ({0: [1, 1]}, -1, ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        ({0: []}, -1, ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        ({0: [1], 2: [1]}, -1, ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        ({0: [1]}, 1, ErrorCode.INVALID_REQUEST),
    ],
)
def test_a_bad_assignment_is_refused(client, replicas, partitions, error):
    topic = assigned_topic(unique_name(), replicas, partitions)
    assert client.try_create_topic(topic).error_code == error


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"partitions": 0}, ErrorCode.INVALID_PARTITIONS),
        ({"partitions": -2}, ErrorCode.INVALID_PARTITIONS),
        ({"partitions": 10_001}, ErrorCode.POLICY_VIOLATION),
        ({"partitions": 2**31 - 1}, ErrorCode.POLICY_VIOLATION),
        ({"replication_factor": 0}, ErrorCode.INVALID_REPLICATION_FACTOR),
        ({"replication_factor": 3}, ErrorCode.INVALID_REPLICATION_FACTOR),
        ({"config": {"no.such.key": 1}}, ErrorCode.INVALID_CONFIG),
        ({"config": {"retention.ms": "soon"}}, ErrorCode.INVALID_CONFIG),
    ],
    ids=str,
)
@pytest.mark.parametrize("validate_only", [False, True])
@pytest.mark.one_node
def test_a_bad_topic_is_refused_with_a_message(client, fields, error, validate_only):
    name = unique_name()
    result = client.try_create_topic(new_topic(name, **fields), validate_only=validate_only)
    assert result.error_code == error
    assert result.error_message
    client.create_topic(name=name)


def test_validate_only_creates_nothing(client):
    name = unique_name()
    result = succeeded(client.try_create_topic(new_topic(name, 3), validate_only=True))
    assert result.num_partitions == 3
    client.create_topic(name=name)


def test_an_existing_topic_is_not_created_again(client, topic):
    client.produce(topic, b"kept")
    assert client.try_create_topic(new_topic(topic)).error_code == ErrorCode.TOPIC_ALREADY_EXISTS
    assert client.values(topic) == [b"kept"]


def test_of_clients_that_race_to_create_a_topic_one_wins(connect):
    request = CreateTopicsRequest(topics=[new_topic(unique_name())], timeout_ms=TIMEOUT_MS)
    clients = [connect() for _ in range(4)]
    for client in clients:
        client.send(request, 7)
    errors = sorted(client.receive().topics[0].error_code for client in clients)
    assert errors == [ErrorCode.NONE] + [ErrorCode.TOPIC_ALREADY_EXISTS] * 3


def test_each_topic_of_a_request_has_its_own_outcome(client):
    good, bad, twice = (unique_name() for _ in range(3))
    topics = [new_topic(good), new_topic(bad, 0), new_topic(twice), new_topic(twice)]
    reply = client.call(CreateTopicsRequest(topics=topics, timeout_ms=TIMEOUT_MS), 7)
    assert {result.name: result.error_code for result in reply.topics} == {
        good: ErrorCode.NONE,
        bad: ErrorCode.INVALID_PARTITIONS,
        twice: ErrorCode.INVALID_REQUEST,
    }


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "../up", "a/b", "a\\b", "a b", "a\0b", "a\n", "тема", "x٣", "x" * 250],
    ids=lambda name: ascii(name[:8]),
)
def test_an_illegal_name_is_refused_and_reaches_no_file(broker, client, name):
    result = client.try_create_topic(new_topic(name))
    assert result.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
    assert client.try_produce(name, batch(b"x")).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert f"{name}-0" not in {path.name for path in broker.data_dir.iterdir()}
    assert list(broker.home.glob("*-0")) == []


@pytest.mark.parametrize("pattern", ["{}", "-{}-0", "..{}", "Aa_{}.log", "{}-delete", "{:x<249}"])
def test_an_unusual_legal_name_works_from_creation_to_deletion(broker, client, pattern):
    name = client.create_topic(name=pattern.format(unique_name()))
    client.produce(name, b"x")
    assert client.values(name) == [b"x"]
    directory = broker.partition_dir(name)
    assert directory.is_dir()
    client.delete_topic(name)
    wait_until(lambda: not directory.exists())


def test_names_that_differ_only_in_dots_and_underscores_collide(client):
    stem = unique_name()
    client.create_topic(name=f"{stem}.a")
    result = client.try_create_topic(new_topic(f"{stem}_a"))
    assert result.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION


def test_a_partition_directory_names_its_topic_id(broker, client, topic):
    client.produce(topic, b"x")
    text = (broker.partition_dir(topic) / "partition.metadata").read_text()
    assert text == f"version: 0\ntopic_id: {uuid_to_text(described(client, topic).topic_id)}"


@pytest.mark.cordwood_only("cordwood.replication.clamp is our own setting")
def test_too_high_a_replication_factor_can_be_clamped_with_a_warning(start_broker):
    broker = start_broker({"cordwood.replication.clamp": True})
    client = broker.connect()
    result = succeeded(client.try_create_topic(new_topic("triple", replication_factor=3)))
    assert result.replication_factor == 1
    assert described(client, "triple").partitions[0].replica_nodes == [broker.node_id]
    assert any("triple" in line and "warning" in line for line in broker.log_text().splitlines())


@pytest.mark.parametrize("version", range(1, 7))
def test_a_topic_is_deleted(client, topic, version):
    (result,) = map(succeeded, delete(client, topic, version=version))
    assert result.name == topic
    unknown = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    wait_until(lambda: described(client, topic).error_code == unknown)
    assert client.try_produce(topic, batch(b"late")).error_code == unknown
    assert client.try_fetch(topic).error_code == unknown
    assert delete(client, topic, version=version)[0].error_code == unknown


def test_a_topic_is_deleted_by_its_id(client, topic):
    topic_id = described(client, topic).topic_id
    (result,) = map(succeeded, delete(client, ids=[topic_id]))
    assert (result.name, result.topic_id) == (topic, topic_id)
    wait_until(lambda: described(client, topic).error_code)


def test_deleting_an_unknown_id_is_an_error(client):
    assert delete(client, ids=[random_uuid()])[0].error_code == ErrorCode.UNKNOWN_TOPIC_ID


def test_a_topic_named_twice_is_not_deleted(client, topic):
    assert {r.error_code for r in delete(client, topic, topic)} == {ErrorCode.INVALID_REQUEST}
    succeeded(described(client, topic))


def test_a_recreated_topic_starts_afresh(client, create_topic):
    topic = create_topic(2, {"max.message.bytes": 100})
    client.produce(topic, b"old")
    old_id = described(client, topic).topic_id
    client.delete_topic(topic)

    client.create_topic(name=topic)
    assert client.produce(topic, b"new" * 100) == 0
    assert client.values(topic) == [b"new" * 100]
    assert described(client, topic).topic_id != old_id
    assert len(described(client, topic).partitions) == 1


def test_deletion_wakes_a_parked_fetch(client, connect, topic):
    client.send(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=10 * TIMEOUT_MS), 12)
    connect().delete_topic(topic)
    assert client.receive().responses[0].partitions[0].error_code in {
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
    }


def test_a_deleted_topics_files_are_erased_after_the_delay(start_broker):
    broker = start_broker({"log.segment.delete.delay.ms": 50})
    client = broker.connect()
    topic = client.create_topic(2)
    client.produce(topic, b"x")
    client.delete_topic(topic)
    wait_until(lambda: not any(broker.data_dir.glob(f"{topic}*")))


def test_deletion_can_be_switched_off(start_broker):
    client = start_broker({"delete.topic.enable": False}).connect()
    topic = client.create_topic()
    assert delete(client, topic)[0].error_code == ErrorCode.TOPIC_DELETION_DISABLED
    assert delete(client, topic, version=2)[0].error_code == ErrorCode.INVALID_REQUEST


@pytest.mark.parametrize("version", range(4))
@pytest.mark.one_node
def test_partitions_are_added_with_the_topics_settings(client, create_topic, version):
    topic = create_topic(1, {"max.message.bytes": 100})
    client.produce(topic, b"kept")
    succeeded(grow(client, topic, 3, version=version))
    client.wait_for_leaders(topic, 3)
    assert client.values(topic) == [b"kept"]
    assert client.produce(topic, b"new", partition=2) == 0
    assert client.try_produce(topic, batch(bytes(100)), 2).error_code == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.one_node
def test_added_partitions_can_be_assigned_by_hand(broker, client, topic):
    succeeded(grow(client, topic, 2, [[broker.node_id]]))
    client.wait_for_leaders(topic, 2)


@pytest.mark.parametrize(
    ("count", "replicas", "error"),
    [
        (2, None, ErrorCode.INVALID_PARTITIONS),
        (1, None, ErrorCode.INVALID_PARTITIONS),
        (3, [[99]], ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        (4, [[1]], ErrorCode.INVALID_REPLICA_ASSIGNMENT),
    ],
)
def test_a_bad_partition_count_or_assignment_is_refused(
    client, create_topic, count, replicas, error
):
    result = grow(client, create_topic(2), count, replicas)
    assert result.error_code == error
    assert result.error_message


def test_an_unknown_topic_cannot_grow(client):
    assert grow(client, unique_name(), 2).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION


def test_validate_only_adds_no_partition(client, topic):
    succeeded(grow(client, topic, 5, validate_only=True))
    succeeded(grow(client, topic, 2))


@pytest.mark.cordwood_only("Kafka gives both topics one folder")
@pytest.mark.parametrize("ignores_case", [False, True])
def test_names_that_differ_only_by_case_are_kept_apart_or_refused(
    start_broker, tmp_path, ignores_case
):
    (data := tmp_path / "data").mkdir()
    if ignores_case:
        (data / ".LOCK").touch()  # such a file system finds the broker's `.lock` by this name
    elif data.with_name("DATA").exists():
        pytest.skip("this file system ignores case")
    client = start_broker({"log.dirs": data}).connect()
    succeeded(client.try_create_topic(new_topic("orders")))
    for name in ("Orders", "__Consumer_Offsets"):
        result = client.try_create_topic(new_topic(name))
        if ignores_case:
            assert result.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
            assert "ignores case" in result.error_message
        else:
            client.produce(name, b"its own")
    assert client.values("orders") == []
