"""Kafka Streams and Kafka Connect, across restarts of the broker and of themselves."""

import json
import random
import signal
from collections import Counter, defaultdict
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import javaproperties
import pytest

from harness.processes import LOOPBACK, Child, free_port
from harness.transactions import READ_COMMITTED, read_committed
from harness.waiting import wait_until
from tests.compat.clients.toolchains import java_program

SOURCES = Path(__file__).with_name("applications")
WORDS = [f"word{number}" for number in range(20)]
PARTITIONS = 2
CHANGELOG = "words-totals-changelog"


@contextmanager
def running(main, *arguments, log):
    child = Child([*java_program(SOURCES, main), *arguments], log)
    try:
        yield
    except BaseException:
        child.end(signal.SIGKILL)
        print(log.read_text()[-20_000:])
        raise
    child.end(signal.SIGTERM)


def test_streams_counts_exactly_across_two_kills_and_a_restore(start_broker, tmp_path):
    broker = start_broker()
    client = broker.connect()
    client.create_topic(PARTITIONS, name="lines")
    client.create_topic(name="counts")
    rng, written = random.Random(1), Counter()

    def write_lines():
        for partition in range(PARTITIONS):
            lines = [rng.choices(WORDS, k=5) for _ in range(10)]
            written.update(word for line in lines for word in line)
            client.produce("lines", *(" ".join(x).encode() for x in lines), partition=partition)

    def in_a_transaction():
        write_lines()
        return client.end_offset("counts") > client.end_offset(
            "counts", isolation_level=READ_COMMITTED
        )

    def assert_exact():
        wait_until(lambda: len(read_committed(client, "counts")) >= written.total(), "the counts")
        steps = defaultdict(list)
        for record in read_committed(client, "counts"):
            steps[record.key.decode()].append(int(record.value))
        assert steps == {word: list(range(1, total + 1)) for word, total in written.items()}

    def changelog_is_compact():
        write_lines()  # a segment rolls only when something is appended
        return all(client.offsets(CHANGELOG, p)[0] > 100 for p in range(PARTITIONS))

    with running("WordCount", broker.bootstrap, tmp_path / "state", log=tmp_path / "log"):
        for _ in range(2):
            write_lines()
            assert_exact()
            wait_until(in_a_transaction, "an open transaction")
            client = broker.restart(kill=True).connect()
        assert_exact()
        client.alter_topic(CHANGELOG, {"segment.ms": 100, "min.cleanable.dirty.ratio": 0})
        wait_until(changelog_is_compact, "the cleaner")
        assert_exact()

    with running("WordCount", broker.bootstrap, tmp_path / "no-state", log=tmp_path / "log"):
        write_lines()
        assert_exact()


@pytest.mark.long
def test_connect_runs_a_connector_across_a_restart(start_broker, broker_kind, tmp_path):
    broker, port = start_broker({"cordwood.replication.clamp": True}), free_port()
    client = broker.connect()
    client.create_topic(name="numbers")
    settings = {
        "bootstrap.servers": broker.bootstrap,
        "group.id": "connect",
        "listeners": f"http://{LOOPBACK}:{port}",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "exactly.once.source.support": "enabled",
        "plugin.discovery": "service_load",  # else it scans every jar
        "scheduled.rebalance.max.delay.ms": "0",
    }
    for store in ("config", "offset", "status"):
        settings[f"{store}.storage.topic"] = f"connect-{store}"
        if broker_kind.name == "kafka":  # which cannot lower the default of 3
            settings[f"{store}.storage.replication.factor"] = "1"
    (tmp_path / "worker.properties").write_text(javaproperties.dumps(settings))

    def rest(method, path, body=None):
        """The reply, or None while the worker is starting or rebalancing."""
        connection = HTTPConnection(LOOPBACK, port, timeout=30)
        try:
            headers = {"Content-Type": "application/json"}
            connection.request(method, path, body and json.dumps(body), headers)
            reply = connection.getresponse()
            return json.load(reply) if reply.status < 300 else None
        except ConnectionError:
            return None
        finally:
            connection.close()

    def count_to(limit):
        config = {"connector.class": "Numbers", "limit": str(limit)}
        wait_until(lambda: rest("PUT", "/connectors/numbers/config", config), "the worker")
        wait_until(lambda: len(read_committed(client, "numbers")) >= limit, "the numbers")
        assert [int(r.value) for r in read_committed(client, "numbers")] == list(range(limit))

    worker = ("org.apache.kafka.connect.cli.ConnectDistributed", tmp_path / "worker.properties")
    with running(*worker, log=tmp_path / "log"):
        count_to(10)
    client = broker.restart().connect()
    with running(*worker, log=tmp_path / "log"):
        assert wait_until(lambda: rest("GET", "/connectors/numbers/config"))["limit"] == "10"
        count_to(20)
