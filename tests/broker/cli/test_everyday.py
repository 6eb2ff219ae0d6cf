"""topics, groups, and the stand-ins for Kafka's tools."""

from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Consumer

from harness.batches import Record
from harness.client import unique_name
from harness.transactions import committed_offset
from harness.waiting import wait_until
from tests.broker.admin.api import commit
from tests.broker.cli.running import Commands


def test_a_topics_life(run):
    name = unique_name()
    run(
        "topics",
        "create",
        name,
        "-p",
        2,
        "-c",
        "cleanup.policy=compact,delete",
        "-c",
        "retention.ms=5",
    )
    assert "already exists" in run("topics", "create", name, status=1)
    assert run.json("topics", "create", name, "--if-not-exists")["created"] is False
    assert {"name": name, "partitions": 2, "replication_factor": 1} in run.json("topics", "list")

    assert "soon" in run("topics", "alter", name, "-p", 9, "-c", "segment.ms=soon", status=1)
    run("topics", "alter", name, "-p", 3, "-c", "segment.ms=7d", "--delete-config", "retention.ms")
    described = run.json("topics", "describe", name)
    own = {
        each["key"]: each["value"] for each in described["settings"] if each["source"] == "topic"
    }
    assert own == {"cleanup.policy": "compact,delete", "segment.ms": "604800000"}
    assert [each["end_offset"] for each in described["partitions"]] == [0, 0, 0]
    assert "retention.ms" in run("topics", "describe", name, "--all")

    run("topics", "delete", name)
    assert name not in run("topics", "list")


def test_reset(run, client, create_topic):
    topic, group = create_topic(config={"retention.ms": -1}), unique_name()
    client.produce(topic, *(Record(None, b"v", 4_000_000_000 + 1000 * n) for n in range(5)))
    assert "--topic" in run("groups", "reset", group, "--to", "latest", "--create", status=1)
    for flags, offset in [
        (["--topic", f"{topic}:0", "--to", "latest", "--create"], 5),
        (["--shift", "-2"], 3),
        (["--to", "earliest", "--dry-run"], 3),
        (["--to", "earliest"], 0),
        (["--to", "99"], 5),
        (["--to", "1970-02-16T07:06:41.5Z"], 2),
        (["--to", "2999-01-01"], 5),
        (["--to", "9999w"], 0),
    ]:
        run("groups", "reset", group, *flags)
        assert committed_offset(client, group, topic) == offset
    run("groups", "reset", group, "--to", "soon", status=2)
    assert "no partition" in run("groups", "reset", group, "-t", f"{topic}:1", "--to", 0, status=1)


def test_a_misspelt_group_is_not_created(run, client, topic):
    group = unique_name()
    commit(client, group, topic, 0)
    for line in (["reset", "-t", topic, "--to", 0], ["describe"], ["delete"]):
        assert f"Did you mean '{group}'?" in run("groups", *line, f"{group}x", status=1)
    run("groups", "delete", group)
    assert group not in run("groups", "list")


def test_a_partition_without_a_commit_counts_in_the_lag(run, client, create_topic):
    topic, group = create_topic(2), unique_name()
    client.produce(topic, b"0", b"1")
    client.produce(topic, b"0", b"1", b"2", b"3", partition=1)
    run("topics", "trim", topic, "-p", 1, "--to", 1)
    commit(client, group, topic, 1)
    described = run.json("groups", "describe", group)
    assert [(each["offset"], each["lag"]) for each in described["offsets"]] == [(1, 1), (None, 3)]
    assert described["lag"] == 4


def test_trim(run, client, create_topic):
    topic = create_topic(config={"retention.ms": -1})
    client.produce(topic, Record(None, b"old", 1000), Record(None, b"old", 2000), b"new", b"newer")
    for flags, left in [(["latest", "--dry-run"], 4), ([1], 3), (["1h"], 2), ([0], 2)]:
        run("topics", "trim", topic, "--to", *flags)
        assert len(run("consume", topic).splitlines()) == left
    assert "ends at 4" in run("topics", "trim", topic, "--to", 40, status=1)
    assert run.json("topics", "trim", topic, "--to", "latest")["partitions"][0]["start_offset"] == 4


def test_a_group_with_members(run, broker, client, topic):
    group = unique_name()
    client.produce(topic, b"0", b"1", b"2")
    commit(client, group, topic, 1)
    settings = {"group.id": group, "client.id": "reader", "enable.auto.commit": False}
    member = Consumer(
        {"bootstrap.servers": broker.bootstrap, "group.protocol": "consumer", **settings}
    )
    try:
        member.subscribe([topic])
        wait_until(lambda: member.poll(0.05), "a record")
        row = run("groups", "describe", group).splitlines()[-1].split()
        assert row == [topic, "0", "1", "3", "2", "reader", "on", broker.host]
        assert "Stop them first" in run("groups", "reset", group, "--to", 0, status=1)
        assert "Stop them first" in run("groups", "delete", group, status=1)
        assert "has members" in run("consume", topic, "-g", group, status=1)
    finally:
        member.close()


def test_kafka_topics(run):
    name = unique_name()
    create = (
        "kafka-topics",
        "--create",
        "--topic",
        name,
        "--partitions=2",
        "--config",
        "retention.ms=5",
    )
    assert run(*create) == f"Created topic {name}.\n"
    assert run(*create, "--if-not-exists") == ""
    assert f"command : Topic '{name}' already exists." in run(*create, status=1)
    assert run("kafka-topics", "--list", "--topic", f"{name[:-1]}.") == f"{name}\n"
    heading, *partitions = run("kafka-topics", "--describe", "--topic", name).splitlines()
    assert heading.endswith("PartitionCount: 2\tReplicationFactor: 1\tConfigs: retention.ms=5")
    assert partitions[1].startswith(
        f"\tTopic: {name}\tPartition: 1\tLeader: 1\tReplicas: 1\tIsr: 1"
    )
    run("kafka-topics", "--delete", "--topic", name)
    assert "does not exist" in run("kafka-topics", "--delete", "--topic", name, status=1)
    run("kafka-topics", "--delete", "--topic", name, "--if-exists")
    assert "\tMetadata(3): 0 to " in run("kafka-broker-api-versions")


def test_kafka_topics_waits_for_a_broker_that_is_starting(start_broker):
    broker = start_broker(started=False)
    with ThreadPoolExecutor(1) as aside:
        creating = aside.submit(Commands(broker), "kafka-topics", "--create", "--topic", "u")
        broker.start()
        assert creating.result() == "Created topic u.\n"
