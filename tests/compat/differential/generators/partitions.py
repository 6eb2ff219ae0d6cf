"""Requests about records, topics, settings and the cluster."""

from harness.batches import CODECS, Record, now_ms
from harness.segments import DAY
from protocol.messages.create_topics import CreatableReplicaAssignment
from protocol.messages.describe_topic_partitions import Cursor, TopicRequest
from protocol.messages.fetch import ReplicaState
from protocol.messages.produce import PartitionProduceData, TopicProduceData
from protocol.uuids import ZERO_UUID
from tests.compat.differential.batch_specs import DAMAGE, BatchSpec
from tests.compat.differential.generators.drawing import generates

PAST_MS = now_ms() - DAY  # records are dated just after this, and so before any marker
NODE = 1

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


# Records


@generates("PRODUCE")
def _produce(w, version):
    added = [name for name in w.transactions if w.added[name] or version >= 12]
    name = w.mostly(w.pick(None, *added * 3), *w.transactions)
    producer = w.producer(name) if name or w.pick(False, True) else (-1, -1)
    if name:  # after a refused write from a future epoch, Kafka refuses the right ones too
        producer = producer[0], min(producer[1], w.producers[name][1])
    elif producer[0] == 10**12:  # and one from an unknown id makes it insist on sequence 0
        producer = producer[0] + 1, producer[1]

    def record():
        key, value = w.mostly(w.pick(b"a", b"b"), None), w.pick(b"v" * 100, b"w" * 300)
        return Record(key, value, PAST_MS + w.rng.randrange(10), w.pick([], [("header", b"h")]))

    def topic_data():
        place = w.pick(*w.added[name] or [(w.topic(), w.partition())])
        due = w.sequences[*producer, *place]
        sequence = -1 if producer[0] == -1 else w.mostly(due, due + 1, max(due - 1, 0), 0)
        if (w.topic_ids.get(place[0]), place[1]) not in w.written:  # only we insist on 0 there
            sequence = min(sequence, 0)
        records = [record() for _ in range(w.pick(1, 1, 3))]
        damage = w.mostly(w.mostly(None, *DAMAGE), *DAMAGE)
        codec = w.pick(*CODECS) if version >= 7 else w.mostly(w.pick(*CODECS[:-1]), "zstd")
        transactional = bool(name) and min(producer) >= 0
        spec = BatchSpec(records, codec, *producer, sequence, transactional, damage)
        if min(producer) < 0:
            spec.producer_id = spec.producer_epoch = spec.base_sequence = -1
        return TopicProduceData(place[0], [PartitionProduceData(place[1], spec)])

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
    # Kafka looks for the greatest timestamp among deleted and unstable records too.
    isolation_level = w.pick(0, 1)
    greatest = -1 if w.has_trimmed or isolation_level else -3

    def timestamp():
        return w.mostly(w.pick(-1, -2, greatest, PAST_MS + w.rng.randrange(11)), 0, -4, -5, -6, -99)

    return {"timestamp": timestamp, "isolation_level": isolation_level}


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


@generates("UNREGISTER_BROKER")
def _unregister_broker(w, version):
    return {"broker_id": w.pick(-1, 99)}  # Kafka would unregister even itself


@generates("ALTER_PARTITION_REASSIGNMENTS")
def _alter_partition_reassignments(w, version):
    return {"replicas": lambda: w.pick(None, _replicas(w), _replicas(w))}
