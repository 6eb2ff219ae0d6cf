"""OAuth tokens, and logging in again on one connection."""

import time
from types import SimpleNamespace

import aiokafka
import confluent_kafka
import jwt
import kafka
import pytest
from aiokafka.abc import AbstractTokenProvider
from kafka.net.sasl.oauth import AbstractTokenProvider as KafkaPythonProvider

from broker.security.access import Operation, Resource
from broker.security.oauthbearer import BearerLogin
from harness.client import succeeded, unique_name
from harness.issuer import MODULE, VALIDATOR, Issuer
from harness.waiting import DEADLINE, wait_until
from protocol.errors import ErrorCode
from protocol.messages.metadata import MetadataRequest
from protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.blackbox.security.secured import (
    PLAIN,
    Secured,
    acl,
    login_for,
    may_describe,
    try_log_in,
)

OAUTH = "OAUTHBEARER"
REFUSED = ErrorCode.SASL_AUTHENTICATION_FAILED
MAX_REAUTH_MS = 3_600_000
SHORT_MS = 1100  # Kafka takes one new login a second


def oauth_settings(issuer, url=None):
    """Tokens are taken on the listener SASL. On BOTH, a login with PLAIN is short."""
    own = "listener.name.sasl."
    return issuer.settings(url) | {
        f"{own}sasl.enabled.mechanisms": f"{PLAIN},{OAUTH}",
        f"{own}oauthbearer.sasl.jaas.config": f'{MODULE} unsecuredLoginStringClaim_sub="broker";',
        f"{own}oauthbearer.sasl.server.callback.handler.class": VALIDATOR,
        "sasl.oauthbearer.clock.skew.seconds": 0,
        "connections.max.reauth.ms": MAX_REAUTH_MS,
        "listener.name.both.plain.connections.max.reauth.ms": SHORT_MS,
    }


@pytest.fixture(scope="module")
def _oauth(broker_starter, broker_kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oauth")
    issuer = Issuer(folder)
    with (
        issuer.serving() as url,
        broker_starter(broker_kind) as start,
        pytest.MonkeyPatch.context() as patch,
    ):
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={url}"
        patch.setenv("JAVA_TOOL_OPTIONS", allowed)
        yield SimpleNamespace(
            issuer=issuer, secured=Secured(start, folder, oauth_settings(issuer, url))
        )


@pytest.fixture
def issuer(_oauth):
    return _oauth.issuer


@pytest.fixture
def secured(_oauth):
    with _oauth.secured:
        yield _oauth.secured


def logged_in(secured, token):
    client = secured.connect()
    succeeded(try_log_in(client, BearerLogin(token)))
    return client


def wait_out(seconds):
    end = time.monotonic() + seconds
    wait_until(lambda: time.monotonic() > end, "the login to age")


def test_a_token_names_the_principal_and_bounds_the_login(secured, issuer):
    user, topic = unique_name("user"), unique_name()
    secured.grant(acl(user, Operation.DESCRIBE, Resource.TOPIC, topic))
    client = secured.connect()
    reply = succeeded(try_log_in(client, BearerLogin(issuer.token(user, 600))))
    assert 0 < reply.session_lifetime_ms <= 600_000
    assert may_describe(client, topic) and not may_describe(client, unique_name())
    lasting = try_log_in(secured.connect(), BearerLogin(issuer.token(user, 10**6)))
    assert lasting.session_lifetime_ms == MAX_REAUTH_MS


BAD_TOKENS = {
    "expired": lambda issuer: issuer.token(seconds=-5),
    "early": lambda issuer: issuer.token(nbf=int(time.time()) + 300),
    "endless": lambda issuer: issuer.token(exp=None),
    "other audience": lambda issuer: issuer.token(aud="shop"),
    "no audience": lambda issuer: issuer.token(aud=None),
    "other issuer": lambda issuer: issuer.token(iss="https://issuer"),
    "no issuer": lambda issuer: issuer.token(iss=None),
    "no user": lambda issuer: issuer.token(None),
    "blank user": lambda issuer: issuer.token(" "),
    "unsigned": lambda issuer: jwt.encode(issuer.claims(), None, "none"),
    "shared secret": lambda issuer: jwt.encode(issuer.claims(), "s" * 32, "HS256"),
    "changed": lambda issuer: ".".join(
        [*issuer.token("admin").split(".")[:2], issuer.token().split(".")[2]]
    ),
    "no JWT": lambda issuer: "a.b.c",
}


@pytest.mark.parametrize("kind", BAD_TOKENS)
def test_a_bad_token_is_refused(secured, issuer, kind):
    client, token = secured.connect(), BAD_TOKENS[kind](issuer)
    reply = try_log_in(client, BearerLogin(token))
    assert (reply.error_code, reply.error_message) == (REFUSED, '{"status":"invalid_token"}')
    assert client.closed_by_broker()


def test_a_refusal_is_no_login(secured, issuer):
    client = secured.connect()
    succeeded(client.call(SaslHandshakeRequest(OAUTH), 1))
    first = BearerLogin(issuer.token(aud="shop")).step(b"")
    assert b"invalid_token" in succeeded(client.call(SaslAuthenticateRequest(first))).auth_bytes
    with pytest.raises((ConnectionError, AssertionError)):
        assert client.call(MetadataRequest([])).brokers


@pytest.mark.parametrize(
    ("message", "accepted"),
    [
        ("n,a=alice,\1auth=Bearer {}\1\1", True),
        ("n,,\1auth=bearer {}\1trace=1 2\1\1", True),
        ("n,a=admin,\1auth=Bearer {}\1\1", False),
        pytest.param(
            "n,,\1auth=Basic {}\1\1",
            False,
            marks=pytest.mark.cordwood_only("Kafka hangs up without an answer"),
        ),
        ("n,,\1\1", False),
        ("{}", False),
    ],
)
def test_first_messages(secured, issuer, message, accepted):
    client = secured.connect()
    succeeded(client.call(SaslHandshakeRequest(OAUTH), 1))
    reply = client.call(SaslAuthenticateRequest(message.format(issuer.token()).encode()))
    assert (reply.error_code, reply.auth_bytes) == (0 if accepted else REFUSED, b"")


def test_logging_in_again(secured, issuer):
    renewing, lapsing = (logged_in(secured, issuer.token(seconds=3)) for _ in range(2))
    other_user, other_mechanism = (logged_in(secured, issuer.token()) for _ in range(2))
    idle, late = secured.connect("BOTH"), secured.connect("BOTH")
    for client in (idle, late):
        assert try_log_in(client, login_for(PLAIN, "alice")).session_lifetime_ms == SHORT_MS
    wait_out(SHORT_MS / 1000)

    succeeded(try_log_in(renewing, BearerLogin(issuer.token())))
    succeeded(try_log_in(idle, login_for(PLAIN, "alice")))
    assert idle.metadata([]).brokers
    assert is_cut_off(late)
    reply = try_log_in(other_user, BearerLogin(issuer.token("admin")))
    assert reply.error_code == REFUSED and "Cannot change principals" in reply.error_message
    assert other_user.closed_by_broker()
    with pytest.raises((ConnectionError, AssertionError)):
        succeeded(try_log_in(other_mechanism, login_for(PLAIN, "alice")))

    wait_until(lambda: is_cut_off(lapsing), "the token to expire")
    assert renewing.metadata([]).brokers


def is_cut_off(client):
    try:
        return not client.metadata([]).brokers
    except OSError:
        return True


async def test_aiokafka(secured, issuer):
    class Provider(AbstractTokenProvider):
        async def token(self):
            return issuer.token("admin")

    topic = secured.admin.create_topic()
    async with aiokafka.AIOKafkaProducer(**python_options(secured, Provider())) as producer:
        await producer.send_and_wait(topic, b"hello")
    assert secured.admin.values(topic) == [b"hello"]


def python_options(secured, provider):
    return {
        "bootstrap_servers": secured.address("SASL"),
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": OAUTH,
        "sasl_oauth_token_provider": provider,
    }


def test_clients_write_on_while_their_tokens_are_renewed(secured, issuer):
    """Neither may retry, so a connection that ended would show as a failed write."""

    class Provider(KafkaPythonProvider):
        def token(self):
            return issuer.token("admin", 3)

    topic, errors = secured.admin.create_topic(), []
    python = kafka.KafkaProducer(
        **python_options(secured, Provider()), retries=0, enable_idempotence=False
    )
    librdkafka = confluent_kafka.Producer(
        {
            "bootstrap.servers": secured.address("SASL"),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": OAUTH,
            "oauth_cb": lambda _: (issuer.token("admin", 3), time.time() + 1),
            "error_cb": errors.append,
            "retries": 0,
        }
    )
    end, sent = time.monotonic() + 3.5, 0
    while time.monotonic() < end:
        librdkafka.produce(topic, b"v", on_delivery=lambda error, _: errors.append(error))
        python.send(topic, b"v").get(DEADLINE)
        assert librdkafka.flush(DEADLINE) == 0
        sent += 2
    python.close()
    assert set(errors) == {None}
    assert len(secured.admin.values(topic)) == sent


def test_a_new_key_is_fetched_and_the_old_one_goes(secured, issuer):
    old = issuer.token()
    staying = logged_in(secured, old)
    issuer.rotate()
    wait_until(lambda: not try_log_in(secured.connect(), BearerLogin(issuer.token())).error_code)
    assert try_log_in(secured.connect(), BearerLogin(old)).error_code == REFUSED
    assert staying.metadata([]).brokers
