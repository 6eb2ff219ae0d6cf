"""Our commands against Apache Kafka, beside Kafka's own tools."""

import pytest

from harness.batches import Record
from harness.kafka import run_tool
from harness.transactions import Transactor
from tests.broker.cli.running import Commands

pytestmark = pytest.mark.cordwood_only("starts its own Kafka")


@pytest.mark.long
def test_commands_work_on_kafka_and_print_what_its_tools_do(start_kafka):
    kafka = start_kafka()
    run, client = Commands(kafka), kafka.connect()

    def theirs(tool, *args):
        return run_tool(tool, "--bootstrap-server", kafka.bootstrap, *args, check=False).stdout

    create = ("--create", "--topic", "t", "--partitions", "2", "--config", "index.interval.bytes=1")
    created = theirs("TopicCommand", *create)
    client.wait_for_leaders("t", 2)
    assert run("kafka-topics", *create, status=1) == theirs("TopicCommand", *create)
    assert run("kafka-topics", "--create", "--topic", "u") == created.replace(" t.", " u.")
    described = theirs("TopicCommand", "--describe", "--topic", "t")
    ours = run("kafka-topics", "--describe", "--topic", "t")
    assert list(map(fields, ours.splitlines())) == list(map(fields, described.splitlines()))
    versions = run("kafka-broker-api-versions").splitlines()
    assert versions[:5] == theirs("BrokerApiVersionsCommand").splitlines()[:5]

    run("produce", "t", "a", "b", "-p", 0)
    Transactor(client).init().send("t", Record(b"k", b"aborted")).abort()
    assert run("consume", "t", "--values", "--group", "g") == "a\nb\n"
    run("groups", "reset", "g", "--to", "1")
    (group,) = run.json("groups", "list")
    assert group["lag"] == client.end_offset("t") - 1
    kafka.stop()
    assert run.json("verify", kafka.data_dir, "--deep")["damage"] == []
    assert "value=aborted" in run("dump", kafka.partition_dir("t") / f"{0:020}.log")


def fields(line):
    """Less the eligible replicas, which we do not ask for, and with the settings in order."""
    line, _, settings = line.partition("\tElr:")[0].partition("Configs: ")
    return line, sorted(settings.split(","))
