"""Encrypted listeners, and certificates as principals."""

import random
import socket
import ssl
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.x509.oid import NameOID

from broker.security.access import Operation, Resource
from harness.batches import batch
from harness.certificates import Identity
from harness.client import (
    FETCH_VERSION,
    PRODUCE_VERSION,
    Client,
    fetch_request,
    produce_request,
    succeeded,
    unique_name,
)
from harness.waiting import wait_until
from harness.wire import frame
from protocol.messages.metadata import MetadataRequest
from tests.blackbox.security.secured import acl, may_describe

ODD_NAME = x509.Name(
    x509.NameAttribute(oid, value)
    for oid, value in [
        (NameOID.DOMAIN_COMPONENT, "org"),
        (NameOID.STATE_OR_PROVINCE_NAME, "Zürich"),
        (NameOID.ORGANIZATION_NAME, ' A, B + "C" #1=<x>; '),
        (NameOID.COMMON_NAME, "odd"),
        (NameOID.SERIAL_NUMBER, "42"),
        (NameOID.EMAIL_ADDRESS, "a@b.c"),
    ]
)
ODD_NAME_IN_JAVA = (
    "1.2.840.113549.1.9.1=#16056140622e63,2.5.4.5=#13023432,CN=odd,"
    r"O=\ A\, B \+ \"C\" \#1\=\<x\>\;\ ,ST=Zürich,DC=org"
)


@pytest.mark.parametrize(
    ("listener", "subject", "user"),
    [
        ("TLS", "CN=web,OU=Shop,O=Acme,C=DE", "CN=web,OU=Shop,O=Acme,C=DE"),
        ("TLS", "CN=two+UID=parts,O=Acme", "CN=two+UID=parts,O=Acme"),
        ("TLS", ODD_NAME, ODD_NAME_IN_JAVA),
        ("MUTUAL", "CN=Billing,OU=Services,O=Acme", "billing"),
        ("MUTUAL", "CN=Ann,O=Acme", "Ann@Acme"),
    ],
    ids=["plain", "multi-valued", "odd", "first rule", "second rule"],
)
def test_a_certificate_names_the_principal(secured, listener, subject, user):
    topic = unique_name()
    secured.grant(acl(user, Operation.DESCRIBE, Resource.TOPIC, topic))
    client = secured.connect(listener, secured.authority.issue(subject))
    assert may_describe(client, topic) and not may_describe(client, unique_name())


@pytest.mark.cordwood_only("Kafka makes a new session instead")
def test_a_resumed_session_keeps_its_principal(secured):
    topic, user = unique_name(), "CN=again"
    secured.grant(acl(user, Operation.DESCRIBE, Resource.TOPIC, topic))
    context = secured.authority.client_context(secured.authority.issue(user))
    first = secured.connect("TLS", context=context)
    assert may_describe(first, topic)
    with Client(secured.broker.host, secured.ports["TLS"]) as second:
        options = {"server_hostname": secured.broker.host, "session": first.socket.session}
        second.socket = context.wrap_socket(second.socket, **options)
        assert may_describe(second, topic) and not may_describe(second, unique_name())
        assert second.socket.session_reused


def test_without_a_requested_certificate_a_client_is_anonymous(secured):
    assert may_describe(secured.connect("TLS"), unique_name())


@pytest.mark.parametrize("flaw", ["none shown", "another authority", "expired"])
def test_a_refused_certificate_gets_an_alert(secured, tmp_path, flaw):
    subject = "CN=Ann,O=Acme"
    shown = {
        "none shown": None,
        "another authority": Identity(tmp_path, "CN=Test authority").issue(subject),
        "expired": secured.authority.issue(subject, expired=True),
    }[flaw]
    with pytest.raises(ssl.SSLError, match="ALERT"):
        secured.connect("MUTUAL", shown).receive_frame()


def test_a_subject_that_no_rule_fits_is_turned_away(secured):
    with pytest.raises((ConnectionError, ssl.SSLError)):
        secured.connect("MUTUAL", secured.authority.issue("CN=stray")).metadata([])


def test_only_the_enabled_versions_are_spoken(secured):
    context = secured.authority.client_context(secured.authority.issue("CN=Ann,O=Acme"))
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert secured.connect("TLS", context=context).metadata([]).brokers
    with pytest.raises(ssl.SSLError):
        secured.connect("MUTUAL", context=context)


def test_a_request_in_the_clear_is_not_answered(secured):
    with Client(secured.broker.host, secured.ports["TLS"]) as client:
        client.send(MetadataRequest())
        assert client.closed_by_broker() or client.socket.recv(1) == b"\x15"  # an alert


def test_pipelined_megabytes_arrive_whole_in_both_directions(secured):
    topic, client, draw = secured.admin.create_topic(), secured.connect("TLS"), random.Random(1)
    values = [draw.randbytes(draw.choice([1, 16_384, 300_000, 900_000])) for _ in range(40)]
    # The first request waits, so the broker stops reading with the others half received.
    waiting = fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=50)
    requests = [client.prepare(waiting, FETCH_VERSION)]
    requests += [client.prepare(produce_request(topic, batch(v)), PRODUCE_VERSION) for v in values]
    client.send_bytes(b"".join(map(frame, requests)))
    client.receive()
    for offset in range(len(values)):
        assert succeeded(client.receive().responses[0].partition_responses[0]).base_offset == offset

    everything = fetch_request(topic, {0: 0}, partition_max_bytes=50 << 20)
    expected = secured.admin.call(everything, FETCH_VERSION)
    for _ in range(3):
        client.send(everything, FETCH_VERSION)
    assert all(client.receive() == expected for _ in range(3))
    assert client.values(topic) == values


@pytest.mark.parametrize(
    "version",
    [
        pytest.param(ssl.TLSVersion.TLSv1_2, marks=pytest.mark.cordwood_only("Kafka loses them")),
        ssl.TLSVersion.TLSv1_3,
    ],
)
@pytest.mark.skipif(not hasattr(socket, "TCP_CORK"), reason="needs one packet for two TLS records")
def test_requests_that_arrive_with_close_notify_are_carried_out(secured, version):
    topic, context = secured.admin.create_topic(), secured.authority.client_context(None)
    context.maximum_version = version
    client, values = secured.connect("TLS", context=context), [b"%d" % n for n in range(20)]
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    client.send(fetch_request(topic, {0: 0}, min_bytes=1, max_wait_ms=50), FETCH_VERSION)
    for value in values:  # these wait for their turn behind the fetch
        client.send(produce_request(topic, batch(value), acks=0), PRODUCE_VERSION, answered=False)
    client.socket.setblocking(False)
    with suppress(ssl.SSLWantReadError):
        client.socket.unwrap()
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    wait_until(lambda: secured.admin.values(topic) == values)
