"""topics, groups, produce and consume."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Consumer

from harness.batches import Record
from harness.client import unique_name
from harness.transactions import Transactor, committed_offset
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
    run("topics", "alter", name, "-p", 3, "-c", "segment.ms=7", "--delete-config", "retention.ms")
    described = run.json("topics", "describe", name)
    own = {
        each["key"]: each["value"] for each in described["settings"] if each["source"] == "topic"
    }
    assert own == {"cleanup.policy": "compact,delete", "segment.ms": "7"}
    assert [each["end_offset"] for each in described["partitions"]] == [0, 0, 0]
    assert "retention.ms" in run("topics", "describe", name, "--all")

    run("topics", "delete", name)
    assert name not in run("topics", "list")


def test_produce_takes_lines_as_people_save_them(run, client, topic):
    said = run("produce", topic, "-s", "=", stdin=b"\xef\xbb\xbfa=1\r\n\r\nb=2=3\nc=\xff")
    assert said == f"Wrote 3 records to {topic}.\n"
    run("produce", topic, "-k", "a", "--tombstone", "-H", "why=asked")
    run("produce", topic, "one", "", "--compression", "zstd")
    records = client.fetch_all(topic)
    assert [each[:2] for each in records] == [
        (b"a", b"1"),
        (b"b", b"2=3"),
        (b"c", b"\xff"),
        (b"a", None),
        (None, b"one"),
        (None, b""),
    ]
    assert records[3].headers == (("why", b"asked"),)


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        (["-s", ":"], "k:v\nno separator\nk:later"),
        (["--from-json"], '{"value": "v"}\n{"key": "k", "valeu": "w"}'),
        (["--from-json"], '{"value": "v"}\n{}'),
    ],
)
def test_produce_stops_at_a_bad_line(run, client, topic, flags, lines):
    assert "Line 2" in run("produce", topic, *flags, stdin=lines, status=1)
    assert client.values(topic) == [b"v"]


def test_produce_reports_the_brokers_refusal(run, create_topic):
    topic = create_topic(config={"cleanup.policy": "compact"})
    assert "0 records" in run("produce", topic, "keyless", status=1)
    assert "no partition 4" in run("produce", topic, "v", "-p", 4, status=1)
    assert "INVALID_TOPIC" in run("produce", "no spaces", "v", status=1)


def test_json_copies_a_topic_exactly(run, client, create_topic):
    source, copy = create_topic(), create_topic()
    every = bytes(range(256))
    client.produce(source, Record(every, b"", None, [("h", every), ("h", None)]), Record(b"", None))
    run("produce", copy, "--from-json", stdin=run("consume", source, "--json"))
    assert client.fetch_all(copy) == client.fetch_all(source)


def test_consume_ends_where_the_topic_does(run, client, create_topic):
    topic = create_topic(3)
    assert run("consume", topic) == ""
    client.produce(topic, b"0", b"1", Record(b"k", b"2"))
    Transactor(client).init().send(topic, b"aborted").abort()
    client.produce(topic, b"other", partition=2)
    assert sorted(run("consume", topic, "--values").split()) == ["0", "1", "2", "other"]
    assert run("consume", topic, "-p", 0, "-o", 2, "-n", 1, "--follow") == "0\t2\tk\t2\n"
    assert run("consume", topic, "-p", 0, "-o", -2, "--uncommitted", "--values") == "aborted\n"


def test_consume_commits_only_what_it_prints(run, client, topic):
    group = unique_name()
    client.produce(topic, b"0", b"1", b"2")
    assert run("consume", topic, "-g", group, "-n", 2, "--values") == "0\n1\n"
    assert run.json("groups", "describe", group)["lag"] == 1
    assert run("consume", topic, "-g", group, "--values") == "2\n"


def test_reset(run, client, create_topic):
    topic, group = create_topic(config={"retention.ms": -1}), unique_name()
    client.produce(topic, *(Record(None, b"v", 4_000_000_000 + 1000 * n) for n in range(5)))
    assert "--topic" in run("groups", "reset", group, "--to", "latest", status=1)
    for flags, offset in [
        (["--topic", f"{topic}:0", "--to", "latest"], 5),
        (["--shift", "-2"], 3),
        (["--to", "earliest", "--dry-run"], 3),
        (["--to", "earliest"], 0),
        (["--to", "99"], 5),
        (["--to", "1970-02-16T07:06:41.5Z"], 2),
        (["--to", "2999-01-01"], 5),
    ]:
        run("groups", "reset", group, *flags)
        assert committed_offset(client, group, topic) == offset
    run("groups", "reset", group, "--to", "soon", status=2)
    assert "no partition" in run("groups", "reset", group, "-t", f"{topic}:1", "--to", 0, status=1)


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
