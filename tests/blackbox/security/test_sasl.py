"""Logging in, and SCRAM users."""

import struct

import pytest

from broker.security.access import Operation, Resource
from harness.client import succeeded, unique_name
from harness.waiting import wait_until
from harness.wire import frame
from protocol.errors import ErrorCode
from protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.metadata import MetadataRequest
from protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from protocol.messages.sasl_handshake import SaslHandshakeRequest
from tests.blackbox.security.secured import (
    MECHANISMS,
    PASSWORD,
    PLAIN,
    SHA256,
    SHA512,
    acl,
    describe_users,
    login_for,
    may_describe,
    try_log_in,
    upsertion,
)


def user_for(secured, mechanism):
    return "alice" if mechanism == PLAIN else secured.new_user(mechanism)


def alter(secured, deletions=(), upsertions=()):
    reply = secured.admin.call(AlterUserScramCredentialsRequest(list(deletions), list(upsertions)))
    return {each.user: each.error_code for each in reply.results}


@pytest.mark.parametrize("listener", ["SASL", "BOTH"])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_login_names_the_principal(secured, mechanism, listener):
    user, topic = user_for(secured, mechanism), unique_name()
    secured.grant(acl(user, Operation.DESCRIBE, Resource.TOPIC, topic))
    client = secured.connect(listener)
    succeeded(client.call(ApiVersionsRequest(), 0))
    assert succeeded(try_log_in(client, login_for(mechanism, user))).session_lifetime_ms == 0
    assert may_describe(client, topic) and not may_describe(client, unique_name())
    assert client.metadata([]).brokers[0].port == secured.ports[listener]


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_tokens_are_bare_after_handshake_version_0(secured, mechanism):
    user = user_for(secured, mechanism)

    def exchange_tokens(password):
        client, login, challenge = secured.connect(), login_for(mechanism, user, password), b""
        reply = succeeded(client.call(SaslHandshakeRequest(mechanism), 0))
        assert sorted(reply.mechanisms) == sorted(MECHANISMS)
        while (token := login.step(challenge)) is not None:
            client.send_bytes(frame(token))
            challenge = client.receive_frame()
        return client

    assert exchange_tokens(PASSWORD).metadata([]).brokers
    with pytest.raises(ConnectionError):
        exchange_tokens("wrong")


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_wrong_password_and_an_unknown_user_get_one_answer(secured, mechanism):
    messages = set()
    for user, password in ((user_for(secured, mechanism), "wrong"), ("nobody", PASSWORD)):
        client = secured.connect()
        reply = try_log_in(client, login_for(mechanism, user, password))
        assert reply.error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
        assert client.closed_by_broker()
        messages.add(reply.error_message)
    scram = f" during authentication due to invalid credentials with SASL mechanism {mechanism}"
    ending = ": Invalid username or password" if mechanism == PLAIN else scram
    assert messages == {"Authentication failed" + ending}


@pytest.mark.parametrize(
    ("token", "accepted"),
    [
        (f"alice\0alice\0{PASSWORD}", True),
        (f"admin\0alice\0{PASSWORD}", False),
        (f"\0alice\0{PASSWORD}\0", False),
        (f"\0alice\0{PASSWORD[:-1]}", False),
        ("\0nobody\0", False),
        ("\0\0", False),
        ("alice", False),
    ],
)
def test_plain_tokens(secured, token, accepted):
    client = secured.connect()
    succeeded(client.call(SaslHandshakeRequest(PLAIN), 1))
    code = client.call(SaslAuthenticateRequest(token.encode())).error_code
    assert code == (ErrorCode.NONE if accepted else ErrorCode.SASL_AUTHENTICATION_FAILED)


def test_a_connection_gets_one_guess(secured):
    client = secured.connect()
    requests = [
        SaslHandshakeRequest(PLAIN),
        SaslAuthenticateRequest(b"\0admin\0wrong"),
        SaslAuthenticateRequest(f"\0admin\0{PASSWORD}".encode()),
        MetadataRequest(),
    ]
    client.send_bytes(b"".join(frame(client.prepare(each)) for each in requests))
    succeeded(client.receive())
    assert client.receive().error_code == ErrorCode.SASL_AUTHENTICATION_FAILED
    assert client.closed_by_broker()


def test_a_mechanism_that_is_not_enabled(secured):
    client = secured.connect()
    reply = client.call(SaslHandshakeRequest("GSSAPI"), 1)
    assert reply.error_code == ErrorCode.UNSUPPORTED_SASL_MECHANISM
    assert sorted(reply.mechanisms) == sorted(MECHANISMS)
    assert client.closed_by_broker()


def test_there_is_no_second_login_and_none_without_sasl(secured):
    alice = secured.log_in("alice", PLAIN)
    token = f"\0admin\0{PASSWORD}".encode()
    for client in (alice, secured.admin):
        for request in (SaslHandshakeRequest(PLAIN), SaslAuthenticateRequest(token)):
            assert client.call(request).error_code == ErrorCode.ILLEGAL_SASL_STATE
    assert not may_describe(alice, unique_name())


def test_frames_are_small_until_the_login(secured):
    stranger = secured.connect()
    stranger.send_bytes(struct.pack(">i", (512 << 10) + 1))
    assert stranger.closed_by_broker()
    assert secured.log_in("admin", PLAIN).produce(secured.admin.create_topic(), bytes(700_000)) == 0


def test_a_user_is_described_changed_and_removed(secured):
    user = secured.new_user(name=unique_name("a/b,c=d e"))

    def gets_in(mechanism, password):
        return not try_log_in(secured.connect(), login_for(mechanism, user, password)).error_code

    assert not gets_in(SHA512, PASSWORD)
    assert alter(secured, upsertions=[upsertion(user, SHA512, "sécond", 8192)]) == {user: 0}
    wait_until(lambda: gets_in(SHA512, "sécond"))
    infos = describe_users(secured.admin)[user].credential_infos
    assert sorted((each.mechanism, each.iterations) for each in infos) == [(1, 4096), (2, 8192)]

    assert alter(secured, upsertions=[upsertion(user, SHA256, "third")]) == {user: 0}
    wait_until(lambda: gets_in(SHA256, "third"))
    assert not gets_in(SHA256, PASSWORD)

    for code in (1, 2):
        assert alter(secured, [ScramCredentialDeletion(user, code)]) == {user: 0}
    wait_until(lambda: not gets_in(SHA512, "sécond"))
    assert not gets_in(SHA256, "third")
    assert describe_users(secured.admin, user)[user].error_code == ErrorCode.RESOURCE_NOT_FOUND


def test_each_user_of_a_request_has_its_own_verdict(secured):
    good = unique_name("user")
    upsertions = [
        upsertion(good),
        upsertion(""),
        upsertion("few", iterations=4095),
        upsertion("many", iterations=16385),
        upsertion("twice"),
        upsertion("twice", SHA512),
        ScramCredentialUpsertion("odd", 3, 4096, b"salt", b"key"),
    ]
    assert alter(secured, [ScramCredentialDeletion("absent", 1)], upsertions) == {
        good: ErrorCode.NONE,
        "": ErrorCode.UNACCEPTABLE_CREDENTIAL,
        "few": ErrorCode.UNACCEPTABLE_CREDENTIAL,
        "many": ErrorCode.UNACCEPTABLE_CREDENTIAL,
        "twice": ErrorCode.DUPLICATE_RESOURCE,
        "odd": ErrorCode.UNSUPPORTED_SASL_MECHANISM,
        "absent": ErrorCode.RESOURCE_NOT_FOUND,
    }
    wait_until(lambda: good in describe_users(secured.admin))
    assert not {"few", "many", "twice", "odd"} & describe_users(secured.admin).keys()
    twice = describe_users(secured.admin, good, good)[good]
    assert twice.error_code == ErrorCode.DUPLICATE_RESOURCE
