"""What a running broker does when certificates, users and tokens change or run out."""

import os
import signal
import ssl
from pathlib import Path

import pytest

from broker.security.oauthbearer import BearerLogin
from harness.brokers import Cordwood
from harness.certificates import Identity
from harness.client import Client, succeeded, unique_name
from harness.issuer import Issuer
from harness.processes import LOOPBACK, free_port
from harness.waiting import wait_until
from protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
)
from tests.blackbox.security.secured import (
    PLAIN,
    SCRAM_MODULE,
    SHA256,
    Secured,
    login_for,
    may_describe,
    try_log_in,
    upsertion,
)
from tests.broker.admin.api import Api
from tests.broker.cli.running import Commands


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    return Issuer(tmp_path_factory.mktemp("issuer"))


@pytest.fixture(scope="module")
def _secured(broker_starter, tmp_path_factory, issuer):
    settings = issuer.settings() | {
        "listener.name.sasl.sasl.enabled.mechanisms": f"{PLAIN},{SHA256},OAUTHBEARER",
        "sasl.oauthbearer.clock.skew.seconds": 0,
        "cordwood.admin.metrics.token": "scraper",
    }
    with broker_starter(Cordwood) as start:
        yield Secured(start, tmp_path_factory.mktemp("certificates"), settings)


@pytest.fixture
def secured(_secured):
    with _secured:
        yield _secured


def metric(secured, name):
    answer = Api(secured.broker).send("GET", "/metrics", None, {"Authorization": "Bearer scraper"})
    lines = answer.body.decode().splitlines()
    return sum(float(each.split()[-1]) for each in lines if each.startswith(f"cordwood_{name}"))


def subject_shown(secured):
    return secured.connect("TLS").socket.getpeercert()["subject"][0][0][1]


def test_a_connection_ends_with_its_token_without_being_asked(secured, issuer):
    client = secured.connect()
    assert succeeded(try_log_in(client, BearerLogin(issuer.token(seconds=2)))).session_lifetime_ms
    assert client.closed_by_broker()
    assert secured.broker.events("connection closed", reason="the token of 'alice' has expired")


def test_a_connection_ends_with_its_user_but_not_with_its_password(secured):
    (user, client), (_, bystander) = secured.new_client(), secured.new_client()
    changing = AlterUserScramCredentialsRequest(upsertions=[upsertion(user, password="new")])
    succeeded(secured.admin.call(changing).results[0])
    assert client.metadata([]).brokers
    removing = AlterUserScramCredentialsRequest([ScramCredentialDeletion(user, 1)])
    succeeded(secured.admin.call(removing).results[0])
    assert client.closed_by_broker()
    assert bystander.metadata([]).brokers


def test_a_reset_leaves_the_settings_users_logged_in(start_broker):
    address = LOOPBACK, free_port()
    settings = {
        "listeners": f"SASL_PLAINTEXT://{LOOPBACK}:{address[1]}",
        "sasl.enabled.mechanisms": SHA256,
        "sasl.jaas.config": f'{SCRAM_MODULE} username="own" password="pw";',
        "cordwood.testing": True,
        "cordwood.admin.token": "t",
    }
    api = Api(start_broker(settings))
    with Client(*address) as client:
        succeeded(try_log_in(client, login_for(SHA256, "own", "pw")))
        assert api.send("POST", "reset", None, {"Authorization": "Bearer t"}).status < 300
        assert client.metadata([]).brokers


def test_our_commands_log_in_with_a_token(secured, issuer, tmp_path):
    run, topic = Commands(secured.broker), unique_name()
    run.environment["CORDWOOD_BOOTSTRAP"] = secured.address("SASL")
    (file := tmp_path / "token").write_text(f"{issuer.token('admin')}\r\n", "utf-8-sig")
    run("produce", topic, "v", "--sasl-token-file", file)
    variable = {"CORDWOOD_SASL_TOKEN": issuer.token("admin")}
    assert run("consume", topic, "--values", env=variable) == "v\n"
    assert "invalid_token" in run("topics", "list", "--sasl-token", issuer.token(aud="x"), status=4)
    assert "does not exist" in run("topics", "list", "--sasl-token-file", tmp_path / "no", status=2)


def test_failed_logins_and_refusals_are_counted(secured, issuer):
    names = [
        f'failed_logins_total{{listener="SASL",mechanism="{each}"'
        for each in (PLAIN, "OAUTHBEARER")
    ]
    names += ['failed_logins_total{listener="MUTUAL",mechanism="TLS"', "acl_refusals_total"]
    before = [metric(secured, name) for name in names]
    try_log_in(secured.connect(), login_for(PLAIN, "alice", "wrong"))
    try_log_in(secured.connect(), BearerLogin(token := issuer.token(seconds=-9)))
    with pytest.raises((ssl.SSLError, ConnectionError)):
        secured.connect("MUTUAL").metadata([])
    alice, topic = secured.log_in("alice"), secured.admin.create_topic()
    assert not alice.metadata().topics  # a shorter list is no refusal
    assert not may_describe(alice, topic)
    assert [metric(secured, name) for name in names] == [count + 1 for count in before]
    assert token not in secured.broker.log_text()


def test_certificates_are_read_again(secured, tmp_path):
    broker, key = secured.broker, "listener.name.tls.ssl.keystore.location"
    store, staying = Path(broker.settings[key]), secured.connect("TLS")

    def complaints():
        return broker.events("not reloaded; the old stays in use", what="certificates of TLS")

    renewed = secured.authority.issue("CN=renewed")
    store.write_text(secured.authority.key_text() + renewed.chain_text)
    assert "does not belong" in wait_until(complaints)[-1]["cause"]
    assert subject_shown(secured) == "broker"

    Path(renewed.pem_file()).replace(store)
    wait_until(lambda: subject_shown(secured) == "renewed")
    assert staying.metadata([]).brokers

    expired = secured.authority.issue("CN=old", expired=True)
    file = broker.home / "server.properties"
    file.write_text(file.read_text().replace(str(store), expired.pem_file()))
    newcomer = Identity(tmp_path, "CN=Second authority")
    with open(broker.settings["ssl.truststore.location"], "a") as trusted:
        trusted.write(newcomer.chain_text)
    os.kill(broker.pid, signal.SIGHUP)
    wait_until(lambda: broker.events("reload finished"))
    assert broker.events("certificate expired", listener="TLS", subject="CN=old")
    assert metric(secured, 'certificate_expiry_timestamp_seconds{listener="TLS"') == (
        expired.certificate.not_valid_after_utc.timestamp()
    )
    assert secured.connect("MUTUAL", newcomer.issue("CN=a,O=b")).metadata([]).brokers
    assert "certificate_expired" in Commands(broker)("health", "--strict", file, status=1)
    assert staying.metadata([]).brokers
