"""Kafka's own command-line tools. Each run is a JVM, so each test makes several points."""

import json

import pytest

from harness.batches import Record, now_ms
from harness.client import unique_name
from harness.kafka import run_tool
from harness.segments import HOUR
from harness.transactions import Transactor, committed_offset, read_committed
from harness.waiting import wait_until
from tests.compat.clients.toolchains import require

EXAMPLE_CONFIG = {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": "0.3",
    "min.compaction.lag.ms": "60000",
    "delete.retention.ms": "86400000",
    "segment.bytes": "268435456",
}


def tools_of(broker):
    """`tool(NAME, "its command line")` gives what the tool printed."""
    require("java", "mvn")

    def tool(name, arguments, **options):
        done = run_tool(name, "--bootstrap-server", broker.bootstrap, *arguments.split(), **options)
        return done.stdout if done.returncode == 0 else done.stdout + done.stderr

    return tool


@pytest.fixture
def tool(broker):
    return tools_of(broker)


def table(text):
    heading, *rows = (line.split() for line in text.splitlines() if line.strip())
    return [dict(zip(heading, row, strict=False)) for row in rows]


def test_quotas_group_settings_and_the_quorum(tool):
    name = unique_name()
    for kind, setting in (
        ("users", "producer_byte_rate=1024"),
        ("groups", "consumer.session.timeout.ms=50000"),
    ):
        whose = f"--entity-type {kind} --entity-name {name}"
        assert "Completed" in tool("ConfigCommand", f"--alter {whose} --add-config {setting}")
        assert setting in tool("ConfigCommand", f"--describe {whose}")
    status = tool("MetadataQuorumCommand", "describe --status").split()
    assert status[status.index("LeaderId:") + 1] == "1" and "CurrentVoters:" in status


def test_the_worked_example_of_a_compacted_topic(start_broker, broker_kind):
    broker = start_broker({"cordwood.replication.clamp": True})
    tool, client = tools_of(broker), broker.connect()
    factor = 3 if broker_kind.name == "cordwood" else 1  # Kafka has no clamp
    configs = " ".join(f"--config {key}={value}" for key, value in EXAMPLE_CONFIG.items())
    creation = f"--create --topic users --partitions 6 --replication-factor {factor} {configs}"
    assert "Created topic users." in tool("TopicCommand", creation)
    client.wait_for_leaders("users", 6)
    for partition in range(6):
        client.produce("users", Record(b"key", b"x" * 100 * partition), partition=partition)

    summary, *partitions = tool("TopicCommand", "--describe --topic users").splitlines()
    assert "PartitionCount: 6\tReplicationFactor: 1" in summary
    assert all(f"{key}={value}" in summary for key, value in EXAMPLE_CONFIG.items())
    assert len(partitions) == 6
    assert all("Leader: 1\tReplicas: 1\tIsr: 1" in line for line in partitions)

    report = json.loads(tool("LogDirsCommand", "--describe --topic-list users").splitlines()[-1])
    (directory,) = report["brokers"][0]["logDirs"]
    assert (directory["logDir"], directory["error"]) == (str(broker.data_dir), None)
    assert {p["partition"]: (p["size"], p["offsetLag"]) for p in directory["partitions"]} == {
        f"users-{index}": (len(client.fetch_batches("users", index)[0].data), 0)
        for index in range(6)
    }


def test_kafka_topics(tool, client, topic):
    assert "already exists" in tool("TopicCommand", f"--create --topic {topic}", check=False)
    assert topic in tool("TopicCommand", "--list").split()
    tool("TopicCommand", f"--alter --topic {topic} --partitions 3")
    client.wait_for_leaders(topic, 3)
    tool("TopicCommand", f"--delete --topic {topic}")
    wait_until(lambda: client.metadata([topic]).topics[0].error_code, "the topic to go")


def test_kafka_configs_on_a_topic(tool, create_topic):
    entity = f"--topic {create_topic(config={'segment.ms': 5000})}"
    change = "--add-config retention.ms=1000,cleanup.policy=[compact,delete]"
    tool("ConfigCommand", f"{entity} --alter {change} --delete-config segment.ms")
    refusal = tool("ConfigCommand", f"{entity} --alter --add-config retention.ms=x", check=False)
    assert "retention.ms" in refusal and "Completed" not in refusal
    _, *lines = tool("ConfigCommand", f"{entity} --describe").splitlines()
    assert [line.split()[0] for line in lines] == [
        "cleanup.policy=compact,delete",
        "retention.ms=1000",
    ]
    assert "DEFAULT_CONFIG:log.cleanup.policy=delete" in lines[0]


def test_kafka_configs_on_the_broker(tool):
    tool("ConfigCommand", "--broker 1 --alter --add-config log.index.interval.bytes=4096")
    described = tool("ConfigCommand", "--broker 1 --describe --all")
    tool("ConfigCommand", "--broker 1 --alter --delete-config log.index.interval.bytes")
    assert "DYNAMIC_BROKER_CONFIG:log.index.interval.bytes=4096" in described
    assert " default.replication.factor=1 " in described
    assert " delete.topic.enable=true " in described


def test_the_console_clients_and_kafka_consumer_groups(tool, client, topic):
    group = unique_name("group")
    keyed = "--reader-property parse.key=true"
    tool("ConsoleProducer", f"--topic {topic} {keyed}", stdin="a\t1\nb\t2\nc\t3\n")
    reading = "--from-beginning --max-messages 2 --formatter-property print.key=true"
    printed = tool("consumer.ConsoleConsumer", f"--topic {topic} --group {group} {reading}")
    assert printed == "a\t1\nb\t2\n"

    def groups(arguments):
        return tool("consumer.group.ConsumerGroupCommand", arguments)

    assert {"GROUP": group, "STATE": "Empty"} in table(groups("--list --state"))
    (row,) = table(groups(f"--describe --group {group}"))
    assert (row["CURRENT-OFFSET"], row["LOG-END-OFFSET"], row["LAG"]) == ("2", "3", "1")
    groups(f"--group {group} --topic {topic} --reset-offsets --shift-by -1 --execute")
    assert committed_offset(client, group, topic) == 1
    groups(f"--group {group} --topic {topic} --delete-offsets")
    assert committed_offset(client, group, topic) == -1
    assert "was successful" in groups(f"--group {group} --delete")


def test_the_console_consumer_with_the_new_group_protocol(tool, client, topic):
    group = unique_name("group")
    client.produce(topic, b"one", b"two")
    options = "--from-beginning --max-messages 2 --command-property group.protocol=consumer"
    printed = tool("consumer.ConsoleConsumer", f"--include {topic}.* --group {group} {options}")
    assert printed == "one\ntwo\n"
    assert committed_offset(client, group, topic) == 2
    listed = tool("consumer.group.ConsumerGroupCommand", "--list --type consumer")
    assert {"GROUP": group, "TYPE": "Consumer"} in table(listed)


def test_kafka_delete_records_and_kafka_get_offsets(tool, client, topic, tmp_path):
    client.produce(topic, b"a", b"b", b"c")
    plan = {"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": 2}]}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    deleted = tool("DeleteRecordsCommand", f"--offset-json-file {tmp_path}/plan.json")
    assert "low_watermark: 2" in deleted
    assert tool("GetOffsetShell", f"--topic {topic} --time earliest") == f"{topic}:0:2\n"
    assert tool("GetOffsetShell", f"--topic {topic}") == f"{topic}:0:3\n"


def test_kafka_transactions(tool, client, topic):
    def transactions(arguments):
        return table(tool("TransactionsCommand", arguments) or "nothing")

    producer = Transactor(client).init().send(topic, b"hanging", timestamp=now_ms() - HOUR)
    client.produce(topic, b"held up")
    partition = f"--topic {topic} --partition 0"

    (row,) = [row for row in transactions("list") if row["TransactionalId"] == producer.name]
    assert (row["ProducerId"], row["TransactionState"]) == (str(producer.id), "Ongoing")
    (row,) = transactions(f"describe --transactional-id {producer.name}")
    assert row["TopicPartitions"] == f"{topic}-0"
    (row,) = transactions(f"describe-producers {partition}")
    assert (row["ProducerId"], row["CurrentTransactionStartOffset"]) == (str(producer.id), "0")
    assert transactions(f"find-hanging {partition}") == [], (
        "it is old, but its coordinator knows it"
    )
    transactions(f"abort {partition} --start-offset 0")
    assert [record.value for record in read_committed(client, topic)] == [b"held up"]
