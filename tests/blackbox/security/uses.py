"""For every API, the ways to use it, and the permissions that Kafka asks for each."""

from functools import cache
from importlib import import_module
from typing import NamedTuple, get_args, get_type_hints

from msgspec import Struct

from broker.security.access import Operation, Resource
from harness.batches import batch
from protocol.api_keys import ApiKey
from tests.blackbox.security.secured import ALLOW, ANY, LITERAL

TOPIC, GROUP, CLUSTER = Resource.TOPIC, Resource.GROUP, Resource.CLUSTER
TRANSACTION = Resource.TRANSACTIONAL_ID
READ, WRITE, CREATE, DELETE = Operation.READ, Operation.WRITE, Operation.CREATE, Operation.DELETE
ALTER, DESCRIBE, ACT = Operation.ALTER, Operation.DESCRIBE, Operation.CLUSTER_ACTION


class Use(NamedTuple):
    """`needs` are all required. One that is a list is met by any of its entries."""

    api: ApiKey
    fields: dict
    needs: list
    since: int = 0
    until: int = 99
    # For a reply that leaves out what it refuses: text that it has only when allowed.
    shows: str | None = None

    @property
    def request(self):
        title = self.api.name.title().replace("_", "")
        module = import_module(f"protocol.messages.{self.api.name.lower()}")
        return _build(getattr(module, f"{title}Request"), self.fields)


_hints_of = cache(get_type_hints)


def _build(hint, value):
    if isinstance(value, list):
        return [_build(hint, each) for each in value]
    if not isinstance(value, dict):
        return value
    while not (isinstance(hint, type) and issubclass(hint, Struct)):
        hint = get_args(hint)[0]
    hints = _hints_of(hint)
    return hint(**{name: _build(hints[name], each) for name, each in value.items()})


def uses(name, topic_id=bytes(16), node_id=1):
    """`name` is that of a topic, a group and a transactional id. `name`-new is no topic's."""
    everything = [
        *_of_records(name, topic_id),
        *_of_topics(name, topic_id),
        *_of_settings(name, node_id),
        *_of_groups(name),
        *_of_share_groups(name, topic_id),
        *_of_transactions(name),
        *_of_the_cluster(name),
    ]
    by_api = {api: [] for api in ApiKey}
    for use in everything:
        by_api[use.api].append(use)
    return by_api


def _of_records(name, topic_id):
    def produce(records, **fields):
        topics = [{"name": name, "partition_data": [{"records": records}]}]
        return {"acks": 1, "timeout_ms": 9000, "topic_data": topics, **fields}

    transactional = batch(b"v", transactional=True, producer_id=1 << 40, base_sequence=0)
    yield Use(ApiKey.PRODUCE, produce(batch(b"v")), [(WRITE, TOPIC)], since=3)
    yield Use(
        ApiKey.PRODUCE,
        produce(transactional, transactional_id=name),
        [(WRITE, TOPIC), (WRITE, TRANSACTION)],
        since=3,
    )
    fetch = {"topics": [{"topic": name, "topic_id": topic_id, "partitions": [{}]}]}
    yield Use(ApiKey.FETCH, fetch, [(READ, TOPIC)])
    as_follower = fetch | {"replica_id": 7, "replica_state": {"replica_id": 7}}
    yield Use(ApiKey.FETCH, as_follower, [(ACT, CLUSTER)])
    latest = {"topics": [{"name": name, "partitions": [{"timestamp": -1}]}]}
    for replica in (-1, -2, 7):
        yield Use(ApiKey.LIST_OFFSETS, latest | {"replica_id": replica}, [(DESCRIBE, TOPIC)])
    epochs = {"topics": [{"topic": name, "partitions": [{}]}]}
    yield Use(ApiKey.OFFSET_FOR_LEADER_EPOCH, epochs, [[(DESCRIBE, TOPIC), (ACT, CLUSTER)]])
    trim = {"topics": [{"name": name, "partitions": [{"offset": 1}]}], "timeout_ms": 9000}
    yield Use(ApiKey.DELETE_RECORDS, trim, [(DELETE, TOPIC)])
    producers = {"topics": [{"name": name, "partition_indexes": [0]}]}
    yield Use(ApiKey.DESCRIBE_PRODUCERS, producers, [(READ, TOPIC)])


def _of_topics(name, topic_id):
    creating, patient = [(CREATE, TOPIC), (CREATE, CLUSTER)], {"timeout_ms": 9000}
    by_id = {"topics": [{"name": None, "topic_id": topic_id}]}
    yield Use(ApiKey.METADATA, {"topics": [{"name": name}]}, [(DESCRIBE, TOPIC)])
    yield Use(ApiKey.METADATA, by_id, [(DESCRIBE, TOPIC)], since=12)
    yield Use(ApiKey.METADATA, {"topics": None}, [(DESCRIBE, TOPIC)], since=1, shows=name)
    yield Use(ApiKey.METADATA, {"topics": [{"name": f"{name}-new"}]}, [(DESCRIBE, TOPIC), creating])
    paged = ApiKey.DESCRIBE_TOPIC_PARTITIONS
    yield Use(paged, {"topics": [{"name": name}]}, [(DESCRIBE, TOPIC)])
    yield Use(paged, {"cursor": {"topic_name": name}}, [(DESCRIBE, TOPIC)], shows=name)
    new = {"name": f"{name}-new", "num_partitions": 1, "replication_factor": 1}
    yield Use(ApiKey.CREATE_TOPICS, {"topics": [new]} | patient, [creating])
    more = {"topics": [{"name": name, "count": 2, "assignments": None}]}
    yield Use(ApiKey.CREATE_PARTITIONS, more | patient, [(ALTER, TOPIC)])
    deleting = [[(DELETE, TOPIC), (DELETE, CLUSTER)]]
    by_name = {"topics": [{"name": name}], "topic_names": [name]}
    yield Use(ApiKey.DELETE_TOPICS, by_name | patient, deleting)
    yield Use(ApiKey.DELETE_TOPICS, by_id | patient, deleting, since=6)


def _of_settings(name, node_id):
    yield Use(ApiKey.LIST_CONFIG_RESOURCES, {}, [(Operation.DESCRIBE_CONFIGS, CLUSTER)])
    for kind, resource, its_name, key in (
        (2, TOPIC, name, "max.message.bytes"),
        (32, GROUP, name, "consumer.session.timeout.ms"),
        (4, CLUSTER, str(node_id), "max.connections"),
        (4, CLUSTER, "", "max.connections"),
    ):
        whose = {"resource_type": kind, "resource_name": its_name}
        asking = {"resources": [whose | {"configuration_keys": None}]}
        yield Use(ApiKey.DESCRIBE_CONFIGS, asking, [(Operation.DESCRIBE_CONFIGS, resource)])
        change = {"resources": [whose | {"configs": [{"name": key, "value": "999999"}]}]}
        for api in (ApiKey.ALTER_CONFIGS, ApiKey.INCREMENTAL_ALTER_CONFIGS):
            yield Use(api, change, [(Operation.ALTER_CONFIGS, resource)])


def _of_groups(name):
    reading, describing = (READ, GROUP), (DESCRIBE, GROUP)
    group = {"group_id": name}
    member = group | {"member_id": "nobody"}
    yield Use(ApiKey.FIND_COORDINATOR, {"key": name, "coordinator_keys": [name]}, [describing])
    joining = {"session_timeout_ms": 9000, "protocol_type": "any", "protocols": [{"name": "any"}]}
    yield Use(ApiKey.JOIN_GROUP, member | joining, [reading])
    yield Use(ApiKey.SYNC_GROUP, member | {"protocol_type": "a", "protocol_name": "a"}, [reading])
    yield Use(ApiKey.HEARTBEAT, member, [reading])
    yield Use(ApiKey.LEAVE_GROUP, member | {"members": [{"member_id": "nobody"}]}, [reading])
    subscribing = member | {"member_epoch": 5, "subscribed_topic_names": [name]}
    yield Use(ApiKey.CONSUMER_GROUP_HEARTBEAT, subscribing, [reading, (DESCRIBE, TOPIC)])
    yield Use(ApiKey.DESCRIBE_GROUPS, {"groups": [name]}, [describing])
    yield Use(ApiKey.CONSUMER_GROUP_DESCRIBE, {"group_ids": [name]}, [describing])
    yield Use(ApiKey.LIST_GROUPS, {}, [[describing, (DESCRIBE, CLUSTER)]], shows=name)
    yield Use(ApiKey.DELETE_GROUPS, {"groups_names": [name]}, [(DELETE, GROUP)])

    offsets = group | {"topics": [{"name": name, "partitions": [{"partition_index": 0}]}]}
    yield Use(ApiKey.OFFSET_COMMIT, offsets, [reading, (READ, TOPIC)])
    yield Use(ApiKey.OFFSET_DELETE, offsets, [(DELETE, GROUP), (READ, TOPIC)])
    some, every = (group | {"topics": [{"name": name, "partition_indexes": [0]}]}), group.copy()
    every["topics"] = None
    needs = [describing, (DESCRIBE, TOPIC)]
    yield Use(ApiKey.OFFSET_FETCH, some | {"groups": [some]}, needs)
    yield Use(ApiKey.OFFSET_FETCH, every | {"groups": [every]}, needs, 2, shows=f"name='{name}'")


def _of_share_groups(name, topic_id):
    reading, describing = (READ, GROUP), (DESCRIBE, GROUP)
    group = {"group_id": f"{name}-share"}
    member = group | {"member_id": "member"}
    joining = member | {"subscribed_topic_names": [name]}
    yield Use(ApiKey.SHARE_GROUP_HEARTBEAT, joining, [reading, (DESCRIBE, TOPIC)])
    yield Use(ApiKey.SHARE_GROUP_DESCRIBE, {"group_ids": [name]}, [describing])
    by_id = {"topics": [{"topic_id": topic_id, "partitions": [{}]}]}
    yield Use(ApiKey.SHARE_FETCH, member | by_id, [reading, (READ, TOPIC)])
    yield Use(ApiKey.SHARE_ACKNOWLEDGE, member | {"share_session_epoch": 1}, [reading])
    for verb in ("INITIALIZE", "READ", "WRITE", "DELETE"):
        yield Use(ApiKey[f"{verb}_SHARE_GROUP_STATE"], group | by_id, [(ACT, CLUSTER)])
    wanted = {"groups": [group | {"topics": [{"topic_name": name, "partitions": [0]}]}]}
    yield Use(ApiKey.DESCRIBE_SHARE_GROUP_OFFSETS, wanted, [describing, (DESCRIBE, TOPIC)])
    moving = group | {"topics": [{"topic_name": name, "partitions": [{}]}]}
    yield Use(ApiKey.ALTER_SHARE_GROUP_OFFSETS, moving, [reading, (READ, TOPIC)])
    yield Use(ApiKey.DELETE_SHARE_GROUP_OFFSETS, group, [(DELETE, GROUP)])


def _of_transactions(name):
    writing, describing = (WRITE, TRANSACTION), (DESCRIBE, TRANSACTION)
    own = {"transactional_id": name}
    finding = {"key_type": 1, "key": name, "coordinator_keys": [name]}
    yield Use(ApiKey.FIND_COORDINATOR, finding, [describing], since=1)
    yield Use(ApiKey.INIT_PRODUCER_ID, own | {"transaction_timeout_ms": 9000}, [writing])
    idempotence = [(Operation.IDEMPOTENT_WRITE, CLUSTER), (WRITE, TOPIC)]
    yield Use(ApiKey.INIT_PRODUCER_ID, {"transactional_id": None}, [idempotence])
    adding = {
        "v3_and_below_transactional_id": name,
        "v3_and_below_topics": [{"name": name, "partitions": [0]}],
    }
    yield Use(ApiKey.ADD_PARTITIONS_TO_TXN, adding, [writing, (WRITE, TOPIC)], until=3)
    for_another = {"transactions": [own | {"topics": adding["v3_and_below_topics"]}]}
    yield Use(ApiKey.ADD_PARTITIONS_TO_TXN, for_another, [(ACT, CLUSTER)], since=4)
    yield Use(ApiKey.ADD_OFFSETS_TO_TXN, own | {"group_id": name}, [writing, (READ, GROUP)])
    offsets = own | {"group_id": name, "topics": [{"name": name, "partitions": [{}]}]}
    yield Use(ApiKey.TXN_OFFSET_COMMIT, offsets, [writing, (READ, GROUP), (READ, TOPIC)])
    yield Use(ApiKey.END_TXN, own, [writing])
    markers = {"markers": [{"topics": [{"name": name, "partition_indexes": [0]}]}]}
    yield Use(ApiKey.WRITE_TXN_MARKERS, markers, [[(ALTER, CLUSTER), (ACT, CLUSTER)]])
    yield Use(ApiKey.DESCRIBE_TRANSACTIONS, {"transactional_ids": [name]}, [describing])
    yield Use(ApiKey.LIST_TRANSACTIONS, {}, [describing], shows=name)


def _of_the_cluster(name):
    altering, describing = [(ALTER, CLUSTER)], [(DESCRIBE, CLUSTER)]
    patient = {"timeout_ms": 9000}
    yield Use(ApiKey.DESCRIBE_LOG_DIRS, {"topics": None}, describing, shows=name)
    partitions = [{"topic": name, "partitions": [0]}]
    yield Use(ApiKey.ELECT_LEADERS, {"topic_partitions": partitions} | patient, altering)
    cancelling = {"topics": [{"name": name, "partitions": [{"replicas": None}]}]}
    yield Use(ApiKey.ALTER_PARTITION_REASSIGNMENTS, cancelling | patient, altering)
    yield Use(ApiKey.UNREGISTER_BROKER, {"broker_id": 99}, altering)
    yield Use(ApiKey.LIST_PARTITION_REASSIGNMENTS, {"topics": None} | patient, describing)

    rule = {"operation": READ, "permission_type": ALLOW}
    creation = {"resource_type": TOPIC, "resource_name": name, "principal": "User:x", "host": "*"}
    selection = rule | {
        "resource_type_filter": ANY,
        "resource_name_filter": name,
        "pattern_type_filter": LITERAL,
        "principal_filter": None,
        "host_filter": None,
    }
    yield Use(ApiKey.CREATE_ACLS, {"creations": [creation | rule]}, altering)
    yield Use(ApiKey.DESCRIBE_ACLS, selection, describing)
    yield Use(ApiKey.DELETE_ACLS, {"filters": [selection]}, altering)
    user = {"name": name, "mechanism": 1, "iterations": 4096, "salted_password": b"key"}
    yield Use(ApiKey.ALTER_USER_SCRAM_CREDENTIALS, {"upsertions": [user]}, altering)
    yield Use(ApiKey.DESCRIBE_USER_SCRAM_CREDENTIALS, {"users": []}, describing)
    yield Use(ApiKey.DESCRIBE_CLIENT_QUOTAS, {}, [(Operation.DESCRIBE_CONFIGS, CLUSTER)])
    entity = [{"entity_type": "user", "entity_name": name}]
    limiting = {"entries": [{"entity": entity, "ops": [{"key": "any", "remove": True}]}]}
    yield Use(ApiKey.ALTER_CLIENT_QUOTAS, limiting, [(Operation.ALTER_CONFIGS, CLUSTER)])
    moving = {"dirs": [{"path": "/nowhere", "topics": [{"name": name, "partitions": [0]}]}]}
    yield Use(ApiKey.ALTER_REPLICA_LOG_DIRS, moving, altering)
    quorum = {"topics": [{"topic_name": "__cluster_metadata", "partitions": [{}]}]}
    yield Use(ApiKey.DESCRIBE_QUORUM, quorum, describing)

    # These need a login at most.
    yield Use(ApiKey.DESCRIBE_CLUSTER, {}, [])
    software = {"client_software_name": "tests", "client_software_version": "1"}
    yield Use(ApiKey.API_VERSIONS, software, [])
    yield Use(ApiKey.SASL_HANDSHAKE, {"mechanism": "PLAIN"}, [])
    yield Use(ApiKey.SASL_AUTHENTICATE, {}, [])
