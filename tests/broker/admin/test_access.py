"""The three tokens and HTTPS, on one broker."""

import json
import os
import signal
import socket
import tarfile
from io import BytesIO
from pathlib import Path

import pytest

import cordwood
from harness.brokers import Cordwood
from harness.certificates import PASSWORD, Identity
from harness.waiting import DEADLINE, wait_until
from tests.broker.admin.api import Api
from tests.broker.cli.running import Commands

STORE = "cordwood.admin.ssl.keystore.location"
READS = [
    ("GET", "/"),
    ("GET", "topics"),
    ("GET", "groups"),
    ("GET", "topics/t/partitions/0/records"),
    ("POST", "topics/t/explain"),
]
WRITES = [
    ("POST", "topics"),
    ("PATCH", "topics/t"),
    ("DELETE", "topics/t"),
    ("DELETE", "topics/explain"),
    ("POST", "topics/t/erase"),
    ("POST", "topics/explain/roll"),
    ("POST", "cleanup/pause"),
    ("POST", "backup"),
    ("POST", "reset"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return Identity(tmp_path_factory.mktemp("certificates"), "CN=root")


@pytest.fixture(scope="module")
def broker(broker_starter, root):
    settings = {
        STORE: root.issue("CN=first").pkcs12_file(),
        "cordwood.admin.ssl.keystore.password": PASSWORD,
        "cordwood.admin.read.token": "reader",
        "cordwood.create.topics": "t:1:1",
        "cordwood.testing": True,
    }
    with broker_starter(Cordwood) as start:
        yield start(settings)


@pytest.fixture
def api(broker, root):
    return Api(broker, root.client_context())


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def stored(broker, role):
    return (broker.data_dir / f"{role}.token").read_text().strip()


def test_each_token_may_do_what_it_is_told(api, broker):
    tokens = {
        "admin": stored(broker, "admin"),
        "read": "reader",
        "metrics": stored(broker, "metrics"),
    }
    told = {
        role: api.send("GET", "access", None, bearing(each)).json for role, each in tokens.items()
    }
    assert told == {
        "admin": {"token": "admin", "allows": ["metrics", "read", "write"]},
        "read": {"token": "read", "allows": ["metrics", "read"]},
        "metrics": {"token": "metrics", "allows": ["metrics"]},
    }
    assert api.send("GET", "access").status == 401
    for role, allowed, refused in (("read", READS, WRITES), ("metrics", [], READS + WRITES)):
        headers = bearing(tokens[role])
        for method, path in [("GET", "/metrics"), *allowed]:
            assert api.send(method, path, None, headers).status == 200
        for method, path in refused:
            assert api.send(method, path, None, headers).refusal == (403, "FORBIDDEN")


def test_large_bodies_cross_tls_both_ways(api, broker):
    value, headers = os.urandom(900_000), bearing(stored(broker, "admin"))
    client = broker.connect()
    topic = client.create_topic()
    for _ in range(8):
        client.produce(topic, value)
    padded = json.dumps({"name": "padded"}).encode() + b" " * 1_500_000
    assert api.send("POST", "topics", padded, headers).status == 201
    with tarfile.open(fileobj=BytesIO(api.send("POST", "backup", None, headers).body)) as archive:
        files = {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}
    assert sum(content.count(value) for content in files.values()) == 8
    assert not [name for name in files if name.endswith(".token")]


def test_commands_over_https(api, broker, root):
    run, file = Commands(broker), broker.home / "server.properties"
    asking = ["t", "--admin", api.url, "--token", "reader"]
    run("explain", *asking, "--admin-ca-file", root.chain_file)
    assert "read token" in run("roll", *asking, "--admin-ca-file", root.chain_file, status=4)
    assert "--admin-ca-file" in run("explain", *asking, status=4)
    assert "https://" in run("explain", "t", "--admin", api.url.replace("https", "http"), status=3)
    for arguments in (["--admin", api.url], ["--strict", file]):
        assert run("health", *arguments) == "healthy\n"


def test_the_kit_over_https(root):
    settings = {STORE: root.issue("CN=kit").pem_file(), "cordwood.admin.metrics.token": "m"}
    with cordwood.Broker(config=settings) as kit:
        assert kit.admin_url.startswith("https://")
        kit.create_topic("t")
        assert kit.records("t") == []


def test_sighup_reads_tokens_and_certificates_again(api, broker, root):
    def reload():
        count = len(broker.events("reload finished"))
        os.kill(broker.pid, signal.SIGHUP)
        wait_until(lambda: len(broker.events("reload finished")) > count)

    def role_of(token):
        return api.send("GET", "access", None, bearing(token)).json.get("token")

    file, old = broker.home / "server.properties", stored(broker, "metrics")
    settings = file.read_text()
    file.write_text(settings.replace("=reader", "=second"))
    (broker.data_dir / "metrics.token").unlink()
    Path(root.issue("CN=second").pkcs12_file()).replace(broker.settings[STORE])
    reload()
    offers = ("reader", "second", old, stored(broker, "metrics"))
    assert [role_of(each) for each in offers] == [None, "read", None, "metrics"]
    with root.client_context().wrap_socket(
        socket.create_connection(api.address, DEADLINE), server_hostname=broker.host
    ) as connection:
        assert connection.getpeercert()["subject"] == ((("commonName", "second"),),)

    for mistake in ("num.partitions=many", "cordwood.admin.token=reader"):
        file.write_text(f"{settings}\n{mistake}")
        reload()
        assert role_of("second") == "read"
    assert len(broker.events("not reloaded; the old stays in use")) == 2
    file.write_text(settings)
    reload()
