"""The commands for operators, which work on any broker that speaks Kafka's protocol."""

import pytest

from harness.client import unique_name
from harness.transactions import READ_COMMITTED, Transactor, read_committed
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.unregister_broker import UnregisterBrokerRequest
from tests.broker.admin.api import commit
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
    assert "was not set" in run("config", "unset", KEY)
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
        ("set log.retention.hours=1d", "Set log.retention.ms"),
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


def test_a_transaction_that_ends_during_the_question_is_left_alone(run, client, topic, monkeypatch):
    producer = Transactor(client).init().send(topic, b"v")
    monkeypatch.setattr("broker.cli.commands.transactions.confirm", lambda *_: producer.commit())
    assert "nothing was aborted" in run("transactions", "abort", producer.name, status=1)
    producer.send(topic, b"not fenced").commit()


def test_a_hanging_transaction_is_found_and_aborted(start_broker):
    broker = start_broker({"transaction.partition.verification.enable": False})
    run, client = Commands(broker), broker.connect()
    topic, producer = client.create_topic(), Transactor(client).init()
    if broker.name == "kafka":
        assert not producer.try_write(topic, b"its partition was never added")
    else:  # cordwood always refuses that, so its coordinator is made to forget
        producer.send(topic, b"open")
        run("topics", "delete", "__transaction_state")
        wait_until(lambda: "Hanging" in run("transactions", "list"), "the coordinator to unload")
    client.produce(topic, b"after")
    (found,) = run.json("transactions", "list")
    assert (found["id"], found["state"]) == (None, "Hanging")
    run("transactions", "abort", "--producer-id", producer.id)
    assert [each.value for each in read_committed(client, topic)] == [b"after"]
    assert run.json("transactions", "list") == []


def test_quotas(run):
    user, client_id = unique_name("user"), ("--client-id", unique_name("client"))
    whose = "--user", user

    def wait_for(*expected):
        def listed():
            return [each["quotas"] for each in run.json("quotas", "list", *whose)]

        wait_until(lambda: listed() == list(expected), f"the quotas {expected}")

    run("quotas", "set", *whose, "producer_byte_rate=10MiB", "request_percentage=12.5")
    run("quotas", "set", *whose, "--default", "client-id", "consumer_byte_rate=1MB/s")
    both = {"producer_byte_rate": 10 << 20, "request_percentage": 12.5}
    wait_for(both, {"consumer_byte_rate": 1_000_000})
    assert "10 MiB/s" in (table := run("quotas", "list")) and f"{user} with each client-id" in table
    assert "Did you mean" in run("quotas", "set", *whose, "producer_bytes_rate=1", status=1)
    assert "above 0" in run("quotas", "set", *whose, "request_percentage=nan", status=2)
    assert "--user" in run("quotas", "set", "request_percentage=1", status=2)
    assert "No quota is set" in run("quotas", "remove", *whose, *client_id, status=1)
    run("quotas", "remove", *whose, "request_percentage")
    run("quotas", "remove", *whose, "--default", "client-id")
    wait_for({"producer_byte_rate": 10 << 20})
    run("quotas", "remove", *whose)
    wait_for()


def test_status_and_plans(run, broker, client, topic):
    client.produce(topic, b"v")
    status = run.json("cluster", "status")
    (own,) = (each for each in status["brokers"] if each["id"] == broker.node_id)
    assert (own["address"], own["state"]) == (broker.bootstrap, "running")
    assert own["disks"][0]["log_bytes"] > 0 and own["disks"][0]["free_bytes"] > 0
    assert status["controller"] in [each["id"] for each in status["brokers"]]
    assert f"Cluster {status['id']}" in run("cluster", "status")
    assert run.json("cluster", "elect", "--topic", topic)["skipped"] == []
    assert run.json("cluster", "cancel") == {"cancelled": []}
    assert "is running" in run("cluster", "forget", broker.node_id, status=1)
    assert "as many brokers" in run("topics", "alter", topic, "-r", 9, "-p", 2, status=1)
    assert "Nothing was changed" in run("topics", "alter", topic, "-p", 2, "--dry-run")
    assert len(client.metadata([topic]).topics[0].partitions) == 1
    assert client.call(UnregisterBrokerRequest(99)).error_code == ErrorCode.BROKER_ID_NOT_REGISTERED


@pytest.mark.parametrize(
    "line", ["consume {}", "groups describe {}", "acls list --topic {}", "config get --topic {}"]
)
def test_a_shell_completes_names(run, client, topic, line):
    commit(client, topic, topic, 0)
    assert topic in run.completions(line.format(topic[:-2]))
    assert run.completions("topics alter t -c retention.b") == ["retention.bytes"]
    assert "log.retention.ms" in run.completions("config set log.ret")
