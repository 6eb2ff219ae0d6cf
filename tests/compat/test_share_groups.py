"""Share groups with the clients of other languages, and with Kafka's tool."""

import pytest

from harness.batches import CODECS, Record
from harness.share import QUICK_SHARE_GROUPS, describe_share_group, new_share_group, wait_for_lag
from harness.transactions import Transactor
from tests.compat.clients.programs import PROGRAMS
from tests.compat.test_clients import Consumer
from tests.compat.test_tools import table, tools_of

SHARING = [each for each in PROGRAMS if each.name in ("java", "franz-go")]


@pytest.fixture(scope="module")
def broker(broker_starter, broker_kind):
    with broker_starter(broker_kind) as start:
        yield start(QUICK_SHARE_GROUPS)


@pytest.mark.parametrize("program", SHARING, ids=lambda program: program.name)
def test_a_client_releases_and_then_accepts(broker, client, topic, program, tmp_path):
    group = new_share_group(client, {"share.isolation.level": "read_committed"})
    producer = Transactor(client).init().send(topic, Record(b"aborted", b"v")).abort()
    producer.send(topic, Record(b"committed", b"v")).commit()
    for codec in CODECS:
        client.produce(topic, Record(codec.encode(), b"v" * 200), codec=codec)
    consumer = Consumer([*program.command(), broker.bootstrap, "share", topic, group], tmp_path)
    try:
        lines = consumer.read(1 + len(CODECS))
        wait_for_lag(client, group)
        consumer.stop()
    finally:
        consumer.kill()
    assert sorted(line.split()[2] for line in lines) == sorted(["committed", *CODECS])
    assert not describe_share_group(client, group).members


def test_kafka_share_groups(broker, client, topic):
    def tool(arguments):
        return tools_of(broker)("consumer.group.ShareGroupCommand", f"--group {group} {arguments}")

    group = new_share_group(client)
    client.produce(topic, b"a", b"b", b"c")
    tool(f"--reset-offsets --topic {topic} --to-earliest --execute")
    (row,) = table(tool("--describe --offsets"))
    assert (row["TOPIC"], row["START-OFFSET"], row["LAG"]) == (topic, "0", "3")
    assert "successful" in tool("--delete")
    assert describe_share_group(client, group).error_code
