"""DescribeConfigs, AlterConfigs and IncrementalAlterConfigs."""

import pytest

from harness.batches import batch
from harness.client import succeeded
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages import alter_configs as whole
from protocol.messages import incremental_alter_configs as incremental
from protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource

TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)
OVERRIDE, THIS_BROKER, CLUSTER, STATIC, DEFAULT = range(1, 6)
INVALID_CONFIG, INVALID_REQUEST = ErrorCode.INVALID_CONFIG, ErrorCode.INVALID_REQUEST

# What Kafka 4.4 shows for a new topic, with each value's type. Left out: the key whose default we
# lower, max.decompressed.message.bytes.
NEVER = str(2**63 - 1)
TOPIC_DEFAULTS = {
    "cleanup.policy": ("delete", 7),
    "compression.gzip.level": ("-1", 3),
    "compression.lz4.level": ("9", 3),
    "compression.type": ("producer", 2),
    "compression.zstd.level": ("3", 3),
    "delete.retention.ms": ("86400000", 5),
    "errors.deadletterqueue.group.enable": ("false", 1),
    "file.delete.delay.ms": ("60000", 5),
    "flush.messages": (NEVER, 5),
    "flush.ms": (NEVER, 5),
    "follower.replication.throttled.replicas": ("", 7),
    "index.interval.bytes": ("4096", 3),
    "leader.replication.throttled.replicas": ("", 7),
    "local.retention.bytes": ("-2", 5),
    "local.retention.ms": ("-2", 5),
    "max.compaction.lag.ms": (NEVER, 5),
    "max.message.bytes": ("1048588", 3),
    "message.timestamp.after.max.ms": ("3600000", 5),
    "message.timestamp.before.max.ms": (NEVER, 5),
    "message.timestamp.type": ("CreateTime", 2),
    "min.cleanable.dirty.ratio": ("0.5", 6),
    "min.compaction.lag.ms": ("0", 5),
    "min.insync.replicas": ("1", 3),
    "preallocate": ("false", 1),
    "remote.copy.lag.bytes": ("-1", 5),
    "remote.copy.lag.ms": ("0", 5),
    "remote.log.copy.disable": ("false", 1),
    "remote.log.delete.on.disable": ("false", 1),
    "remote.storage.enable": ("false", 1),
    "retention.bytes": ("-1", 5),
    "retention.ms": ("604800000", 5),
    "segment.bytes": ("1073741824", 3),
    "segment.index.bytes": ("10485760", 3),
    "segment.jitter.ms": ("0", 5),
    "segment.ms": ("604800000", 5),
    "unclean.leader.election.enable": ("false", 1),
}


def try_describe(client, kind, name, keys=None, version=4, **fields):
    request = DescribeConfigsRequest([DescribeConfigsResource(kind, str(name), keys)], **fields)
    return client.call(request, version).results[0]


def describe(client, kind, name, keys=None, **fields):
    result = succeeded(try_describe(client, kind, name, keys, **fields))
    return {entry.name: entry for entry in result.configs}


def settled(client, kind, name, key, value, source):
    """Kafka shows a change a moment after it has acknowledged it. Returns the synonyms."""

    def shown():
        entry = describe(client, kind, name, [key], include_synonyms=True).get(key)
        return entry and (entry.value, entry.config_source) == (value, source) and entry

    entry = wait_until(shown, f"{key} to be {value}")
    return [(each.name, each.value, each.source) for each in entry.synonyms]


def edit(client, kind, name, *edits, version=1, **fields):
    configs = [incremental.AlterableConfig(*each) for each in edits]
    resources = [incremental.AlterConfigsResource(kind, str(name), configs)]
    request = incremental.IncrementalAlterConfigsRequest(resources, **fields)
    return client.call(request, version).responses[0]


def replace(client, kind, name, config, version=2, **fields):
    configs = [whole.AlterableConfig(*each) for each in config.items()]
    request = whole.AlterConfigsRequest(
        [whole.AlterConfigsResource(kind, str(name), configs)], **fields
    )
    return client.call(request, version).responses[0]


@pytest.mark.one_node
def test_a_new_topic_has_kafkas_keys_defaults_and_types(client, topic):
    entries = describe(client, TOPIC, topic, keys=[])
    del entries["max.decompressed.message.bytes"]
    assert {key: (e.value, e.config_type) for key, e in entries.items()} == TOPIC_DEFAULTS
    del entries["min.insync.replicas"]  # Kafka sets it for the cluster by itself
    assert {(e.config_source, e.read_only, e.is_sensitive) for e in entries.values()} == {
        (DEFAULT, False, False)
    }


@pytest.mark.parametrize("version", range(1, 5))
def test_synonyms_and_documentation_come_only_when_asked_for(client, create_topic, version):
    topic = create_topic(config={"segment.bytes": 2_000_000})
    keys = ["segment.bytes", "no.such.key"]
    (plain,) = describe(client, TOPIC, topic, keys, version=version).values()
    assert (plain.value, plain.config_source) == ("2000000", OVERRIDE)
    assert not plain.synonyms and not plain.documentation
    asked = {"include_synonyms": True, "include_documentation": version >= 3}
    (full,) = describe(client, TOPIC, topic, keys, version=version, **asked).values()
    assert [(each.name, each.value, each.source) for each in full.synonyms] == [
        ("segment.bytes", "2000000", OVERRIDE),
        ("log.segment.bytes", "1073741824", DEFAULT),
    ]
    assert bool(full.documentation) == (version >= 3)


@pytest.mark.one_node
def test_a_broker_describes_itself(broker, client):
    entries = describe(client, BROKER, broker.node_id)
    expected = {
        "log.dirs": (str(broker.data_dir), STATIC, True),
        "default.replication.factor": ("1", DEFAULT, True),
        "delete.topic.enable": ("true", DEFAULT, True),
        "log.retention.hours": ("168", DEFAULT, True),
        "log.retention.ms": (None, DEFAULT, False),
        "log.cleaner.io.max.bytes.per.second": ("1.7976931348623157E308", DEFAULT, False),
    }
    assert (
        expected.items()
        <= {key: (e.value, e.config_source, e.read_only) for key, e in entries.items()}.items()
    )
    assert entries["broker.id"].value == str(broker.node_id)


@pytest.mark.cordwood_only("Kafka 4 tells its version through the metadata.version feature")
def test_kafka_ui_finds_a_version(broker, client):
    assert describe(client, BROKER, broker.node_id)["inter.broker.protocol.version"].value == "4.4"


@pytest.mark.parametrize(
    ("kind", "name", "error"),
    [
        (TOPIC, "never-created", ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        (TOPIC, "a/b", ErrorCode.INVALID_TOPIC_EXCEPTION),
        (BROKER, "77", INVALID_REQUEST),
        (BROKER, "x", INVALID_REQUEST),
        (0, "x", INVALID_REQUEST),
    ],
)
def test_a_resource_that_is_not_there(client, kind, name, error):
    assert try_describe(client, kind, name).error_code == error
    assert edit(client, kind, name).error_code == error
    assert replace(client, kind, name, {}).error_code == error


@pytest.mark.parametrize("version", range(2))
def test_a_topics_setting_applies_live_until_it_is_deleted(client, topic, version):
    large = batch(b"x" * 500)
    succeeded(edit(client, TOPIC, topic, ("max.message.bytes", SET, "100"), version=version))
    wait_until(
        lambda: client.try_produce(topic, large).error_code == ErrorCode.MESSAGE_TOO_LARGE,
        "the limit to apply",
    )
    succeeded(edit(client, TOPIC, topic, ("max.message.bytes", DELETE, None), version=version))
    wait_until(lambda: not client.try_produce(topic, large).error_code, "the limit to go")


def test_a_list_grows_and_shrinks_from_its_default(client, topic):
    for action, items, result in [
        (APPEND, "compact", "delete,compact"),
        (APPEND, "delete,compact", "delete,compact"),
        (SUBTRACT, "delete", "compact"),
        (SUBTRACT, "compact", ""),
    ]:
        succeeded(edit(client, TOPIC, topic, ("cleanup.policy", action, items)))
        settled(client, TOPIC, topic, "cleanup.policy", result, OVERRIDE)


@pytest.mark.parametrize("version", range(3))
def test_alter_configs_replaces_every_override(client, create_topic, version):
    topic = create_topic(config={"retention.ms": 5})
    succeeded(replace(client, TOPIC, topic, {"segment.ms": "7"}, version))
    settled(client, TOPIC, topic, "segment.ms", "7", OVERRIDE)
    settled(client, TOPIC, topic, "retention.ms", "604800000", DEFAULT)


@pytest.mark.parametrize(
    ("key", "sent", "shown"),
    [
        ("retention.ms", " +5 ", "5"),
        ("preallocate", "TRUE", "true"),
        ("cleanup.policy", "compact, delete,compact", "compact,delete"),
        ("min.cleanable.dirty.ratio", "1e-4", "1.0E-4"),
        ("min.cleanable.dirty.ratio", "1", "1.0"),
        ("leader.replication.throttled.replicas", "0:1,1:1", "0:1,1:1"),
        ("internal.segment.bytes", "1024", "1024"),
    ],
)
def test_a_value_is_shown_in_its_usual_spelling(client, topic, key, sent, shown):
    succeeded(edit(client, TOPIC, topic, (key, SET, sent)))
    settled(client, TOPIC, topic, key, shown, OVERRIDE)


REFUSED_EDITS = [
    (("no.such.key", SET, "1"), INVALID_CONFIG),
    (("message.format.version", SET, "2.0"), INVALID_CONFIG),
    (("log.retention.ms", SET, "1"), INVALID_CONFIG),
    (("retention.ms", SET, "-2"), INVALID_CONFIG),
    (("retention.ms", SET, "5 # short"), INVALID_CONFIG),
    (("retention.ms", SET, "1_000"), INVALID_CONFIG),
    (("retention.ms", SET, "1.0"), INVALID_CONFIG),
    (("retention.ms", SET, ""), INVALID_CONFIG),
    (("retention.ms", SET, str(2**63)), INVALID_CONFIG),
    (("segment.bytes", SET, "1048575"), INVALID_CONFIG),
    (("preallocate", SET, "yes"), INVALID_CONFIG),
    (("cleanup.policy", SET, "Compact"), INVALID_CONFIG),
    (("cleanup.policy", SET, "compact,"), INVALID_CONFIG),
    (("compression.gzip.level", SET, "0"), INVALID_CONFIG),
    (("min.cleanable.dirty.ratio", SET, "1.1"), INVALID_CONFIG),
    (("max.compaction.lag.ms", SET, "9"), INVALID_CONFIG),
    (("remote.storage.enable", SET, "true"), INVALID_CONFIG),
    (("retention.ms", APPEND, "5"), INVALID_CONFIG),
    (("retention.ms", SET, None), INVALID_REQUEST),
    (("flush.ms", DELETE, None), INVALID_REQUEST),  # named twice
]


def test_a_refused_or_only_validated_change_leaves_the_topic_as_it_was(client, create_topic):
    topic = create_topic(config={"min.compaction.lag.ms": 10})
    for bad, error in REFUSED_EDITS:
        assert edit(client, TOPIC, topic, ("flush.ms", SET, "1"), bad).error_code == error, bad
    succeeded(edit(client, TOPIC, topic, ("flush.ms", SET, "1"), validate_only=True))
    succeeded(replace(client, TOPIC, topic, {"flush.ms": "1"}, validate_only=True))
    succeeded(edit(client, TOPIC, topic, ("segment.ms", SET, "7")))
    settled(client, TOPIC, topic, "segment.ms", "7", OVERRIDE)
    overridden = {
        k for k, e in describe(client, TOPIC, topic).items() if e.config_source == OVERRIDE
    }
    assert overridden == {"min.compaction.lag.ms", "segment.ms"}


def test_appends_cannot_make_a_value_too_long_to_describe(client, topic):
    key = "leader.replication.throttled.replicas"
    first, second = (",".join(f"{each}:{broker}" for each in range(4000)) for broker in (1, 2))
    succeeded(edit(client, TOPIC, topic, (key, APPEND, first)))
    assert edit(client, TOPIC, topic, (key, APPEND, second)).error_code == INVALID_CONFIG


def test_each_resource_of_a_request_has_its_own_outcome(client, create_topic):
    twice, once = create_topic(), create_topic()
    resources = [incremental.AlterConfigsResource(TOPIC, name) for name in (twice, once, twice)]
    responses = client.call(incremental.IncrementalAlterConfigsRequest(resources), 1).responses
    assert [each.error_code for each in responses] == [INVALID_REQUEST, 0, INVALID_REQUEST]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("log.retention.hours", "5"),
        ("num.partitions", "3"),
        ("log.retention.ms", "soon"),
        ("log.cleaner.threads", "0"),
        ("num.io.threads", "many"),
        ("num.io.threads", "-1"),
        ("transaction.partition.verification.enable", "maybe"),
        ("queued.max.requests", "5"),
        ("metadata.log.dir", "/elsewhere"),
        ("ssl.keystore.location", "/elsewhere"),
    ],
)
def test_a_broker_refuses_bad_values_and_keys_that_need_a_restart(broker, client, key, value):
    for name in (broker.node_id, ""):
        assert edit(client, BROKER, name, (key, SET, value)).error_code == INVALID_REQUEST


def test_broker_settings_stack_apply_live_and_outlast_a_kill(start_broker):
    key = "message.max.bytes"
    broker = start_broker({key: 4000, "ssl.key.password": "hunter2"})
    client = broker.connect()
    plain, special = client.create_topic(), client.create_topic()
    settled(client, TOPIC, plain, "max.message.bytes", "4000", STATIC)
    succeeded(edit(client, BROKER, "", (key, SET, "3000"), ("plugin.secret", SET, "hunter2")))
    succeeded(replace(client, BROKER, broker.node_id, {key: "200"}))
    succeeded(edit(client, TOPIC, special, ("max.message.bytes", SET, "1000")))

    for killed in (False, True):
        client = broker.restart(kill=True).connect() if killed else client
        assert settled(client, TOPIC, special, "max.message.bytes", "1000", OVERRIDE) == [
            ("max.message.bytes", "1000", OVERRIDE),
            (key, "200", THIS_BROKER),
            (key, "3000", CLUSTER),
            (key, "4000", STATIC),
            (key, "1048588", DEFAULT),
        ]
        settled(client, BROKER, broker.node_id, key, "200", THIS_BROKER)
        assert settled(client, BROKER, "", key, "3000", CLUSTER) == [(key, "3000", CLUSTER)]
        large = batch(b"x" * 500)
        assert client.try_produce(plain, large).error_code == ErrorCode.MESSAGE_TOO_LARGE
        succeeded(client.try_produce(special, large))

    entries = describe(client, BROKER, broker.node_id, include_synonyms=True)
    assert entries["ssl.key.password"].is_sensitive and entries["plugin.secret"].is_sensitive
    assert "hunter2" not in f"{entries} {describe(client, BROKER, '')} {broker.log_text()}"
    succeeded(edit(client, BROKER, broker.node_id, (key, DELETE, None)))
    settled(client, TOPIC, plain, "max.message.bytes", "3000", CLUSTER)
