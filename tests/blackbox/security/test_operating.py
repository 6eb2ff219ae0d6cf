"""What an operator sees: first users, restarts, the log, limits and refusals."""

import subprocess
import sys

import pytest

from broker.security.access import Operation, Resource
from harness import certificates
from harness.brokers import StartFailed
from harness.client import Client, succeeded
from harness.processes import REPOSITORY
from harness.waiting import wait_until
from protocol.messages.alter_user_scram_credentials import AlterUserScramCredentialsRequest
from protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource
from tests.blackbox.security.secured import (
    PASSWORD,
    PLAIN,
    SCRAM_MODULE,
    SHA256,
    SHA512,
    Secured,
    acl,
    login_for,
    may_describe,
    try_log_in,
    upsertion,
)

pytestmark = pytest.mark.cordwood_only("our own start-up, commands and log")


def add_user(broker, name, stdin):
    command = [sys.executable, "-m", "cordwood", "users", "add", name]
    command += ["--override", f"log.dirs={broker.data_dir}"]
    command += ["--override", f"node.id={broker.node_id}"]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=REPOSITORY)


@pytest.fixture(scope="module")
def own(broker_starter, broker_kind, tmp_path_factory):
    """A broker whose log no other test has filled, with a user added before its first start."""
    settings = {
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": (
            f'{SCRAM_MODULE} username="first" password="{PASSWORD}";'
        ),
        "allow.everyone.if.no.acl.found": True,
        "cordwood.log.level": "debug",
    }
    with broker_starter(broker_kind) as start:

        def with_a_user(settings, started):
            broker = start(settings, started=started)
            assert add_user(broker, "offline", f"{PASSWORD}\r\n").returncode == 0
            return broker

        yield Secured(with_a_user, tmp_path_factory.mktemp("certificates"), settings)


@pytest.fixture
def secured(own):
    with own:
        yield own


def test_failures_are_logged_and_secrets_are_not(secured):
    broker = secured.broker
    try_log_in(secured.connect(), login_for(PLAIN, "alice", "guessed-s3cret"))
    try_log_in(secured.connect(), login_for(SHA256, "typed-s3cret-as-a-name"))
    with pytest.raises(OSError, match="ALERT"):
        secured.connect("MUTUAL").receive_frame()
    for reason in ("PLAIN login as 'alice'", "as an unknown user", "TLS failed: peer did not"):
        wait_until(lambda: reason in broker.log_text(), reason)  # noqa: B023

    resource = DescribeConfigsResource(4, str(broker.node_id), None)
    described = repr(secured.admin.call(DescribeConfigsRequest([resource], True, True)))
    assert "sasl.jaas.config" in described
    key = broker.settings["listener.name.both.ssl.keystore.key"].split()[3]
    for text in (described, broker.log_text()):
        assert "s3cret" not in text and key not in text
    assert "s3cret" in PASSWORD and "s3cret" in certificates.PASSWORD
    assert not broker.events("listening beyond loopback without authentication")


def test_first_users_and_acls_outlast_a_crash(secured):
    for user, mechanism in (("first", SHA256), ("offline", SHA256), ("offline", SHA512)):
        assert may_describe(secured.log_in(user, mechanism), "private")
    refused = add_user(secured.broker, "late", PASSWORD)
    assert refused.returncode == 1 and "in use" in refused.stderr

    secured.grant(acl("offline", Operation.READ, Resource.TOPIC, "private"))
    change = AlterUserScramCredentialsRequest(upsertions=[upsertion("first", password="changed")])
    succeeded(secured.admin.call(change).results[0])
    secured.admin = secured.broker.restart(kill=True).connect()

    assert try_log_in(secured.connect(), login_for(SHA256, "first")).error_code
    first = secured.connect()
    succeeded(try_log_in(first, login_for(SHA256, "first", "changed")))
    assert may_describe(first, "public") and not may_describe(first, "private")
    assert may_describe(secured.log_in("offline", SHA256), "private")
    assert secured.broker.events("not allowed", principal="User:first", name="private")


def test_an_open_listener_is_warned_of_and_a_handshake_counts_as_a_connection(
    start_broker, tmp_path
):
    key_store = certificates.Identity(tmp_path, "CN=broker").pem_file()
    broker = start_broker(
        {"ssl.keystore.location": "/no/such", "max.connections": 1}, started=False
    )
    broker.settings["listeners"] = f"SSL://:{broker.port}"
    with pytest.raises(StartFailed, match=r"ssl\.keystore\.location names /no/such"):
        broker.start()
    assert not broker.data_dir.exists()

    broker.settings["ssl.keystore.location"] = key_store
    broker.start()
    assert broker.events("listening beyond loopback without authentication", listener="SSL")
    with Client(broker.host, broker.port), Client(broker.host, broker.port) as second:
        assert second.closed_by_broker()
        assert broker.stop() == 0
