"""The commands for operators, which work on any broker that speaks Kafka's protocol."""

import pytest

from harness.client import unique_name
from harness.transactions import READ_COMMITTED, Transactor, read_committed
from harness.waiting import wait_until
from tests.broker.cli.running import Commands

KEY = "log.cleaner.io.buffer.size"  # live, and of no consequence to other tests


@pytest.fixture
def run(broker):
    return Commands(broker)


def wait_for_setting(run, key, value, source, *flags):
    """Kafka, and a cluster's other brokers, apply a change a moment after the answer."""

    def shown():
        return [(s["value"], s["source"]) for s in run.json("config", "get", key, *flags)]

    wait_until(lambda: shown() == [(value, source)], f"{key} to be {value}, for {source}")


def test_a_brokers_setting_and_its_source(run, broker):
    own = "--broker", broker.node_id
    run("config", "set", f"{KEY}=600KiB", *own)
    wait_for_setting(run, KEY, "614400", "broker, live", *own)
    assert f"Broker {broker.node_id} keeps its own" in run("config", "set", f"{KEY}=700KiB")
    run("config", "unset", KEY, *own)
    wait_for_setting(run, KEY, "716800", "cluster, live")
    assert KEY in run("config", "get")
    run("config", "unset", KEY)
    wait_for_setting(run, KEY, "524288", "default")
    assert KEY not in run("config", "get") and KEY in run("config", "get", "--all")


def test_a_groups_and_a_topics_setting(run, topic):
    key, group = "consumer.session.timeout.ms", ("--group", unique_name())
    assert "no group" in run("config", "set", f"{key}=50s", *group)
    wait_for_setting(run, key, "50000", "group", *group)
    run("config", "unset", key, *group)
    wait_until(lambda: "50000" not in run("config", "get", key, *group), "the default")
    run("config", "set", "retention.bytes=2GiB", "--topic", topic)
    wait_for_setting(run, "retention.bytes", str(2 << 30), "topic", "--topic", topic)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("set log.retension.ms=1d", "Did you mean 'log.retention.ms'"),
        ("get log.retension.ms", "Did you mean 'log.retention.ms'"),
        ("set log.dirs=/elsewhere", "log.dirs cannot change while a broker runs"),
        ("set log.retention.ms=soon", "soon"),
        ("get --broker 99", "No broker 99"),
        ("set --group g consumer.sesion.timeout.ms=1m", "Did you mean"),
    ],
)
def test_a_wrong_setting_is_refused(run, line, advice):
    assert advice in run("config", *line.split(), status=1)


def test_an_open_transaction_is_shown_and_aborted(run, client, create_topic):
    topic = create_topic(2)
    client.produce(topic, b"before")
    producer = Transactor(client).init().send(topic, b"a", b"b")
    producer.try_add(topic, 1)
    client.produce(topic, b"after")
    (found,) = (each for each in run.json("transactions", "list") if each["id"] == producer.name)
    assert (found["state"], found["producer_id"]) == ("Ongoing", producer.id)
    assert found["age_ms"] is not None
    assert [(p["first_offset"], p["held_back"]) for p in found["partitions"]] == [
        (1, 3),
        (None, None),
    ]
    assert f"{topic}-0 {topic}-1" in run("transactions", "list")
    assert "times out after 10 minutes" in run("transactions", "describe", producer.name)
    assert "Did you mean" in run("transactions", "abort", f"{producer.name}x", status=1)

    run("transactions", "abort", producer.name)
    assert producer.try_end(True)
    wait_until(lambda: client.end_offset(topic, isolation_level=READ_COMMITTED) == 5, "the marker")
    assert [each.value for each in read_committed(client, topic)] == [b"before", b"after"]
    assert producer.name not in run("transactions", "list")
    assert producer.name in run("transactions", "list", "--all")
    assert "nothing to abort" in run("transactions", "abort", producer.name, status=1)


def test_a_hanging_transaction_is_found_and_aborted(start_broker):
    broker = start_broker()
    run, client = Commands(broker), broker.connect()
    topic = client.create_topic()
    producer = Transactor(client).init().send(topic, b"open")
    client.produce(topic, b"after")
    run("topics", "delete", "__transaction_state")  # so that its coordinator forgets it
    wait_until(lambda: "Hanging" in run("transactions", "list"), "the coordinator to unload")
    (found,) = run.json("transactions", "list")
    assert (found["id"], found["state"]) == (None, "Hanging")
    run("transactions", "abort", "--producer-id", producer.id)
    assert [each.value for each in read_committed(client, topic)] == [b"after"]
    assert run.json("transactions", "list") == []
