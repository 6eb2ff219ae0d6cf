"""A request of any API and version, mostly sensible and sometimes wrong.

Each generator maps field names to values, or to functions that draw one. `random_message` makes
up the fields and lists that it leaves out.
"""

from importlib import import_module

from msgspec import Struct
from msgspec.structs import astuple

from protocol.api_keys import ApiKey
from protocol.codec import encode
from protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from protocol.messages.create_topics import CreatableReplicaAssignment
from protocol.messages.describe_client_quotas import ComponentData
from protocol.messages.describe_topic_partitions import Cursor, TopicRequest
from protocol.messages.fetch import ReplicaState
from protocol.messages.join_group import JoinGroupRequestProtocol
from protocol.messages.leave_group import MemberIdentity
from protocol.messages.produce import PartitionProduceData, TopicProduceData
from protocol.messages.sync_group import SyncGroupRequestAssignment
from protocol.messages.write_txn_markers import WritableTxnMarkerTopic
from protocol.uuids import ZERO_UUID
from tests.compat.differential.comparing import label
from tests.compat.differential.drafts import DAMAGE, Draft
from tests.protocol.random_messages import random_message
from tests.support.batches import CODECS, Record, now_ms
from tests.support.segments import DAY

PAST_MS = now_ms() - DAY  # records are dated just after this, and so before any marker
LONG_MS = 600_000  # for whatever must not time out
NODE = 1
GENERATORS = {}
# Elsewhere Kafka has no settled answer for a topic, partition or resource that is named twice.
_MAY_REPEAT = {
    *(ApiKey.LIST_OFFSETS, ApiKey.METADATA, ApiKey.OFFSET_COMMIT, ApiKey.OFFSET_FETCH),
    *(ApiKey.CREATE_TOPICS, ApiKey.DELETE_TOPICS, ApiKey.CREATE_PARTITIONS, ApiKey.LEAVE_GROUP),
    *(ApiKey.DESCRIBE_GROUPS, ApiKey.DELETE_GROUPS, ApiKey.INCREMENTAL_ALTER_CONFIGS),
    *(ApiKey.DESCRIBE_USER_SCRAM_CREDENTIALS, ApiKey.ALTER_USER_SCRAM_CREDENTIALS),
}

# Right values, which move no data, and wrong ones.
TOPIC_SETTINGS = {
    "cleanup.policy": (["delete", "compact", "compact,delete", " delete "], ["Compact", "shred"]),
    "compression.type": (["producer", "uncompressed", "zstd", "gzip"], ["zip", ""]),
    "max.message.bytes": (["300", "1000000"], ["-1", "1e6"]),
    "message.timestamp.type": (["CreateTime", "LogAppendTime"], ["createtime"]),
    "min.cleanable.dirty.ratio": (["0.25", "1", ".5"], ["1.5", "half"]),
    "min.insync.replicas": (["1", "2"], ["0"]),
    "preallocate": (["false", "FALSE"], ["no"]),
    "retention.ms": (["-1", "999999999999", " 999999999999"], ["-2", "soon"]),
    "segment.bytes": (["1048576"], ["1048575", "2147483648"]),
}


def generate(api, version, world):
    title = api.name.title().replace("_", "")
    cls = getattr(import_module(f"protocol.messages.{api.name.lower()}"), f"{title}Request")
    world.has_erred = False
    values = _everywhere(world) | GENERATORS[api](world, version)
    choices = {
        name: (lambda _, value=value: value() if callable(value) else value)
        for name, value in values.items()
    }
    request = random_message(cls, version, world.rng, choices)
    return request if api in _MAY_REPEAT else _without_repeats(request)


def _without_repeats(value):
    if isinstance(value, Struct) and not isinstance(value, Draft):
        return type(value)(*map(_without_repeats, astuple(value)))
    if isinstance(value, list):
        return list({label(item): _without_repeats(item) for item in value}.values())
    return value


def generates(*names):
    def register(function):
        GENERATORS.update(dict.fromkeys((ApiKey[name] for name in names), function))
        return function

    return register


def _everywhere(w):
    return {
        **dict.fromkeys(("name", "topic"), w.topic),
        **dict.fromkeys(("partition", "partition_index"), w.partition),
        "partition_indexes": lambda: w.some(w.partition),
        "topic_id": w.topic_id,
        "group_id": w.group,
        "timeout_ms": LONG_MS,
        "validate_only": lambda: w.pick(False, False, False, True),
        "isolation_level": lambda: w.pick(0, 1),
        "current_leader_epoch": lambda: w.mostly(w.pick(-1, 0), 1, -2),
        "replica_id": -1,
    }


@generates("OFFSET_DELETE", "LIST_PARTITION_REASSIGNMENTS", "SASL_AUTHENTICATE")
def _nothing_special(w, version):
    return {}


# Records


@generates("PRODUCE")
def _produce(w, version):
    enrolled = [name for name in w.transactions if w.enrolled[name]]
    name = w.mostly(w.pick(None, *enrolled * 3), *w.transactions)
    producer = w.producer(name) if name or w.pick(False, True) else (-1, -1)
    if name:  # after a refused write from a future epoch, Kafka refuses the right ones too
        producer = producer[0], min(producer[1], w.producers[name][1])

    def record():
        key, value = w.mostly(w.pick(b"a", b"b"), None), w.pick(b"v" * 100, b"w" * 300)
        return Record(key, value, PAST_MS + w.rng.randrange(10), w.pick([], [("header", b"h")]))

    def topic_data():
        place = w.pick(*w.enrolled[name] or [(w.topic(), w.partition())])
        due = w.sequences[*producer, *place]
        sequence = -1 if producer[0] == -1 else w.mostly(due, due + 1, max(due - 1, 0), 0)
        records = [record() for _ in range(w.pick(1, 1, 3))]
        damage = w.mostly(w.mostly(None, *DAMAGE), *DAMAGE)
        codec = w.pick(*CODECS) if version >= 7 else w.mostly(w.pick(*CODECS[:-1]), "zstd")
        transactional = bool(name) and min(producer) >= 0
        draft = Draft(records, codec, *producer, sequence, transactional, damage)
        if min(producer) < 0:
            draft.producer_id = draft.producer_epoch = draft.base_sequence = -1
        return TopicProduceData(place[0], [PartitionProduceData(place[1], draft)])

    return {
        "transactional_id": w.mostly(name, None),
        "acks": w.mostly(w.pick(-1, 1), 2, -2),
        "topic_data": [topic_data(), topic_data()],
    }


@generates("FETCH")
def _fetch(w, version):
    session_id, session_epoch = w.mostly(
        w.pick((0, -1), w.session), (0, 0), (7, 1), (7, -1), (0, 1), (w.session[0], 99)
    )
    return {
        "topic_id": lambda: w.topic_id(may_be_zero=session_epoch == -1),
        "cluster_id": None,
        "replica_state": ReplicaState(),
        "replica_directory_id": ZERO_UUID,
        "max_wait_ms": 0,
        "min_bytes": w.pick(0, 1),
        "max_bytes": w.mostly(1 << 24, 0, 1),
        "partition_max_bytes": lambda: w.mostly(1 << 20, 0, 1),
        "session_id": session_id,
        "session_epoch": session_epoch,
        "fetch_offset": lambda: w.mostly(w.pick(0, 0, 0, 1, 2, 4), -1, 10**6),
        "last_fetched_epoch": lambda: w.mostly(-1, 0, 1),
        "log_start_offset": -1,
        "ForgottenTopic.partitions": lambda: w.some(w.partition),
        **({} if session_epoch > 0 else {"forgotten_topics_data": []}),
        "rack_id": w.pick("", "rack"),
    }


@generates("LIST_OFFSETS")
def _list_offsets(w, version):
    def timestamp():
        return w.mostly(w.pick(-1, -2, -3, PAST_MS + w.rng.randrange(11)), 0, -4, -5, -6, -99)

    return {"timestamp": timestamp}


@generates("DELETE_RECORDS")
def _delete_records(w, version):
    return {"offset": lambda: w.mostly(w.pick(0, 1, 2), -1, -2, 10**6)}


@generates("OFFSET_FOR_LEADER_EPOCH")
def _offset_for_leader_epoch(w, version):
    return {"leader_epoch": lambda: w.pick(0, 0, 1, -1)}


# Topics, settings and the cluster


@generates("METADATA")
def _metadata(w, version):
    if version >= 10 and w.pick(False, False, True):
        return {"name": lambda: w.mostly(None, w.topic())}
    return {"topic_id": ZERO_UUID}


def _setting(w):
    """The fields of a config entry. A value is drawn right after its name."""
    names = []

    def name():
        names.append(w.pick(*TOPIC_SETTINGS))
        return w.mostly(names[-1], "no.such.key")

    def operation():
        """Set or delete; or append or subtract, which only a list allows."""
        is_list = names[-1] == "cleanup.policy"
        return w.pick(0, 1, 2, 3) if is_list else w.mostly(w.pick(0, 0, 1), 2, 3)

    def value():
        right, wrong = TOPIC_SETTINGS[names[-1]]
        return w.mostly(w.mostly(w.pick(*right), *wrong, None), *wrong)

    entry = {"config_operation": operation, "value": value}
    return entry | {"CreatableTopicConfig.name": name, "AlterableConfig.name": name}


def _replicas(w):
    return w.mostly([NODE], [], [NODE, NODE], [7], [-1])


@generates("CREATE_TOPICS")
def _create_topics(w, version):
    by_count = {
        "num_partitions": lambda: w.mostly(w.pick(-1, 1, 3), 0, -2),
        "replication_factor": lambda: w.mostly(w.pick(-1, 1), 0, -2, 2),
        "assignments": [],
    }
    by_assignment = {
        "num_partitions": lambda: w.mostly(-1, 1),
        "replication_factor": lambda: w.mostly(-1, 1),
        "assignments": lambda: [
            CreatableReplicaAssignment(w.mostly(index, 0, 5), _replicas(w)) for index in (0, 1)
        ],
    }

    def name():
        taken = (*w.topics, f"{w.prefix}a.b", f"{w.prefix}a_b")
        bad = ("", "..", "not/valid", w.prefix + "x" * 249)
        return w.mostly(w.mostly(f"{w.prefix}new-{w.rng.getrandbits(24)}", *taken), *bad)

    return {"CreatableTopic.name": name, **_setting(w), **w.pick(by_count, by_count, by_assignment)}


@generates("DELETE_TOPICS")
def _delete_topics(w, version):
    by_name = {"topic_id": lambda: w.mostly(ZERO_UUID, w.topic_id())}
    by_id = {"name": lambda: w.mostly(None, w.topic())}
    return {"topic_names": w.some(w.topic), **w.pick(by_name, by_id)}


@generates("CREATE_PARTITIONS")
def _create_partitions(w, version):
    placement = w.pick({"assignments": None}, {"broker_ids": lambda: _replicas(w)})
    return {"count": lambda: w.mostly(w.pick(2, 3, 4), 0, -1), **placement}


@generates("DESCRIBE_CONFIGS")
def _describe_configs(w, version):
    if w.pick(False, False, True):
        keys = ("num.partitions", "log.retention.ms", "message.max.bytes", "node.id", "no.such.key")
        return {
            "resource_type": 4,
            "resource_name": lambda: w.mostly(w.pick(str(NODE), ""), "7", "one"),
            "configuration_keys": lambda: w.rng.sample(keys, 3),
        }
    return {
        "resource_type": w.mostly(2, 0, 99),  # for all: with one unknown, Kafka refuses the rest
        "resource_name": w.topic,
        "configuration_keys": lambda: w.pick(None, w.some(lambda: w.pick(*TOPIC_SETTINGS))),
    }


@generates("ALTER_CONFIGS", "INCREMENTAL_ALTER_CONFIGS")
def _alter_configs(w, version):
    return {
        "resource_type": lambda: w.mostly(2, 0, 99),
        "resource_name": w.topic,
        **_setting(w),
    }


@generates("DESCRIBE_TOPIC_PARTITIONS")
def _describe_topic_partitions(w, version):
    names = w.some(w.topic) or w.topics  # a page of all topics would hold other episodes' too
    cursor = Cursor(w.mostly(w.pick(*names), "elsewhere"), w.mostly(w.pick(0, 1), -1, 99))
    return {
        "topics": [TopicRequest(name) for name in names],
        "response_partition_limit": w.mostly(w.pick(1, 2, 3, 2000), 0, -1),
        "cursor": w.pick(None, cursor),
    }


@generates("LIST_CONFIG_RESOURCES")
def _list_config_resources(w, version):
    return {"resource_types": w.some(lambda: w.mostly(w.pick(2, 4, 16), 0, 99))}


@generates("DESCRIBE_CLIENT_QUOTAS")
def _describe_client_quotas(w, version):
    """One component, on brokers that have no quotas."""
    match_type = w.pick(0, 1, 2)
    kind = w.pick("user", "client-id", "ip")
    return {"components": [ComponentData(kind, match_type, None if match_type else "10.0.0.1")]}


@generates("DESCRIBE_LOG_DIRS")
def _describe_log_dirs(w, version):
    return {"partitions": lambda: w.some(w.partition)}


@generates("DESCRIBE_CLUSTER")
def _describe_cluster(w, version):
    return {"endpoint_type": w.pick(1, 1, 1, 0, 2, 3)}


@generates("API_VERSIONS")
def _api_versions(w, version):
    def text():
        return w.pick("tests", "1.0-a", "1.0-a", "", "two words", "-edge")

    return {"client_software_name": text, "client_software_version": text}


@generates("FIND_COORDINATOR")
def _find_coordinator(w, version):
    return {"key": w.group, "coordinator_keys": w.some(w.group), "key_type": w.pick(0, 1)}


@generates("ELECT_LEADERS")
def _elect_leaders(w, version):
    return {"election_type": w.mostly(w.pick(0, 1), 2), "partitions": lambda: w.some(w.partition)}


@generates("ALTER_PARTITION_REASSIGNMENTS")
def _alter_partition_reassignments(w, version):
    return {"replicas": lambda: w.pick(None, _replicas(w), _replicas(w))}


# Groups


def _as_member(w, groups):
    group = w.mostly(w.pick(*groups), w.group())
    member, instance = w.member(group)
    return {
        "group_id": group,
        "member_id": member,
        "group_instance_id": instance,
        **dict.fromkeys(
            ("generation_id", "generation_id_or_member_epoch", "member_epoch"), w.generation(group)
        ),
    }


@generates("JOIN_GROUP")
def _join_group(w, version):
    """At most two members: among more, Kafka picks a new leader by the hash of random ids."""
    group = w.mostly(w.pick(*w.classic_groups), "")
    joins = w.members[group]
    member, instance = w.member(group)
    if len(joins) < 2 and w.pick(False, True):
        member, instance = "", w.pick(None, None, "instance-0", "instance-1")
    elif instance and version >= 5 and w.pick(False, True):
        member = ""  # a static member's successor
    instances = {join.group_instance_id for join, _ in joins.values()} - {None}
    if len(joins) == 2 and not member and (version < 5 or instance not in instances):
        member = "stranger"
    subscription = ConsumerProtocolSubscription(topics=[w.mostly(*w.topics)])
    metadata = bytes(2) + encode(subscription, 0)
    names = w.mostly(["range", "sticky"], ["range"], ["other"], [])
    return {
        "group_id": group,
        "member_id": member,
        "group_instance_id": instance,
        "session_timeout_ms": w.mostly(LONG_MS, 0, 10**9),
        "rebalance_timeout_ms": LONG_MS,
        "protocol_type": w.mostly("consumer", "connect", ""),
        "protocols": [JoinGroupRequestProtocol(name, metadata) for name in names],
    }


@generates("SYNC_GROUP")
def _sync_group(w, version):
    fields = _as_member(w, w.classic_groups)
    members = [w.mostly(member, "stranger") for member in w.members[fields["group_id"]]]
    return fields | {
        "protocol_type": w.mostly("consumer", None, "connect"),
        "protocol_name": w.mostly("range", None, "sticky"),
        "assignments": [SyncGroupRequestAssignment(m, w.rng.randbytes(3)) for m in members],
    }


@generates("HEARTBEAT")
def _heartbeat(w, version):
    return _as_member(w, w.classic_groups)


@generates("LEAVE_GROUP")
def _leave_group(w, version):
    fields = _as_member(w, w.classic_groups)
    return fields | {"members": w.some(lambda: MemberIdentity(*w.member(fields["group_id"])))}


def _offsets(w, groups):
    fields = _as_member(w, groups)
    # A commit that Kafka refuses for its size still leaves a group in its listing.
    too_large = "x" * 4097 if w.members[fields["group_id"]] else ""
    return fields | {
        "committed_offset": lambda: w.mostly(w.rng.randrange(100), -1, -5),
        "committed_leader_epoch": lambda: w.pick(-1, 0, 5),
        "committed_metadata": lambda: w.mostly(w.pick("", "note", None), too_large),
        "retention_time_ms": w.pick(-1, 1000 * DAY),
    }


@generates("OFFSET_COMMIT", "OFFSET_FETCH")
def _commit_or_fetch(w, version):
    return _offsets(w, w.classic_groups + w.consumer_groups)


@generates("DESCRIBE_GROUPS", "DELETE_GROUPS", "CONSUMER_GROUP_DESCRIBE")
def _named_groups(w, version):
    return dict.fromkeys(("groups", "groups_names", "group_ids"), w.some(w.group))


@generates("LIST_GROUPS")
def _list_groups(w, version):
    states = ("Empty", "stable", "CompletingRebalance", "Reconciling", "Dead", "nonsense")
    return {
        "states_filter": w.pick([], w.some(lambda: w.pick(*states))),
        "types_filter": w.pick([], w.some(lambda: w.pick("classic", "Consumer", "nonsense"))),
    }


@generates("CONSUMER_GROUP_HEARTBEAT")
def _consumer_group_heartbeat(w, version):
    """One member a group: between two, an assignor is free to choose."""
    group = w.mostly(w.pick(*w.consumer_groups), "")
    epoch = w.generations[group]
    member = w.consumers[group] if epoch else w.pick("consumer", "consumer" if version else "")
    if epoch:
        epoch = w.mostly(w.pick(*[epoch] * 6, 0, -1), epoch + 1, epoch - 1, -2, -3)
    joining = {
        "rebalance_timeout_ms": w.mostly(LONG_MS, -1),
        "subscribed_topic_names": w.mostly(w.some(w.topic), None),
        "topic_partitions": w.mostly([], None),
    }
    staying = {
        "member_id": w.mostly(member, "", "stranger"),
        "rebalance_timeout_ms": w.pick(-1, LONG_MS),
        "subscribed_topic_names": w.pick(None, None, w.some(w.topic)),
        "partitions": lambda: w.pick([0, 1], [0, 1], [0], []),
    }
    return {
        "group_id": group,
        "member_id": member,
        "member_epoch": epoch,
        "instance_id": w.mostly(None, ""),
        "rack_id": w.mostly(None, "", "rack"),
        "subscribed_topic_regex": w.mostly(None, "("),  # Kafka resolves a valid one in its own time
        "server_assignor": w.mostly(None, "range", "uniform", "nonsense"),
        **(staying if epoch else joining),
    }


# Transactions


def _as_producer(w):
    name = w.pick(*w.transactions)
    producer_id, epoch = w.producer(name)
    name = w.mostly(name, f"{w.prefix}absent", "")
    fields = {"transactional_id": name, "producer_id": producer_id, "producer_epoch": epoch}
    return fields | {f"v3_and_below_{field}": value for field, value in fields.items()}


@generates("INIT_PRODUCER_ID")
def _init_producer_id(w, version):
    fields = _as_producer(w) | {"transaction_timeout_ms": w.mostly(LONG_MS, 0, 10**9)}
    fresh = {"producer_id": -1, "producer_epoch": -1}
    return fields | w.pick({}, fresh, fresh | {"transactional_id": None})


@generates("ADD_PARTITIONS_TO_TXN", "END_TXN")
def _in_transaction(w, version):
    return _as_producer(w) | {"partitions": lambda: w.some(w.partition)}


@generates("ADD_OFFSETS_TO_TXN", "TXN_OFFSET_COMMIT")
def _offsets_in_transaction(w, version):
    return _as_producer(w) | _offsets(w, w.classic_groups[:1])


@generates("WRITE_TXN_MARKERS")
def _write_txn_markers(w, version):
    """Kafka never answers a marker that has no partitions."""
    producer_id, epoch = w.producers.get(w.pick(*w.transactions), (10**12, 0))
    return {
        "topics": lambda: [WritableTxnMarkerTopic(w.topic(), [w.partition()])],
        "producer_id": producer_id,
        "producer_epoch": w.mostly(epoch, max(epoch - 1, 0)),
        "coordinator_epoch": w.mostly(0, -1),
    }


@generates("DESCRIBE_PRODUCERS", "DESCRIBE_TRANSACTIONS", "LIST_TRANSACTIONS")
def _describe_transactions(w, version):
    states = ("Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "Dead", "ongoing")
    return {
        "transactional_ids": w.some(lambda: _as_producer(w)["transactional_id"]),
        "state_filters": w.pick([], w.some(lambda: w.pick(*states))),
        "producer_id_filters": w.pick([], [_as_producer(w)["producer_id"]]),
        "duration_filter": w.pick(-1, -1, LONG_MS),
        "transactional_id_pattern": w.pick(None, None, "", ".*-0", "transaction", "("),
    }


# Security, on brokers with no authorizer and no SASL listener


@generates("CREATE_ACLS", "DESCRIBE_ACLS", "DELETE_ACLS")
def _acls(w, version):
    fields = {
        "resource_type": lambda: w.pick(2, 3, 5),
        "resource_name": lambda: w.pick(*w.topics),
        "resource_pattern_type": lambda: w.pick(3, 4),
        "pattern_type": lambda: w.pick(1, 2, 3, 4),
        "principal": lambda: w.pick("User:alice", "User:*"),
        "host": "*",
        "operation": lambda: w.pick(2, 3, 4, 8),
        "permission_type": lambda: w.pick(2, 3),
    }
    return fields | {f"{name}_filter": value for name, value in fields.items()}


@generates("SASL_HANDSHAKE")
def _sasl_handshake(w, version):
    return {"mechanism": w.pick("PLAIN", "SCRAM-SHA-256", "nonsense")}


@generates("DESCRIBE_USER_SCRAM_CREDENTIALS", "ALTER_USER_SCRAM_CREDENTIALS")
def _scram_credentials(w, version):
    """Deletions or upsertions: sent both, Kafka's broker can lose what its controller stored."""
    return {
        w.pick("deletions", "deletions", "upsertions"): [],
        "name": lambda: w.mostly(w.prefix + w.pick("alice", "bob", "carol"), ""),
        "mechanism": lambda: w.mostly(w.pick(1, 2), 0, 3),
        "iterations": lambda: w.mostly(w.pick(4096, 8192), 4095, 16385, -1),
        "salt": b"salt",
        "salted_password": b"p" * 32,
    }
