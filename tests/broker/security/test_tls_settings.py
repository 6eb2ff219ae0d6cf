"""Key stores as people have them, and the TLS that brokers speak to each other."""

import re
import ssl
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives import serialization
from structlog.testing import capture_logs

from broker.runtime.errors import StartupError
from broker.security.client import client_tls_context
from broker.security.listener_settings import ListenerSettings
from harness.certificates import PASSWORD, Identity
from tests.broker.security.listening import tls_for

LOCATION, KEY, CHAIN = "ssl.keystore.location", "ssl.keystore.key", "ssl.keystore.certificate.chain"
TRUST = "ssl.truststore.location"


def shake_hands(configured, client_context=None):
    """The subject that the listener saw, if any."""
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = tls_for(ListenerSettings(*configured))._context.wrap_bio(there, back, server_side=True)
    client_context = client_context or client_tls_context(*configured)
    client = client_context.wrap_bio(back, there, server_hostname="127.0.0.1")
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return (server.getpeercert() or {}).get("subject")


def saved(path, data):
    path.write_bytes(data)
    return str(path)


def test_every_spelling_of_a_key_store_works(configure, authority, tmp_path):
    own = authority.issue("CN=Intermediate", authority=True).issue("CN=broker")
    key, chain = own.key_text(), own.chain_text
    traditional = own.key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.BestAvailableEncryption(b"old"),
    )
    from_windows = f"\ufeffBag Attributes: é\n{chain}{key}".replace("\n", "\r\n").encode()
    for settings in [
        {LOCATION: own.pem_file()},
        {LOCATION: own.pem_file("locked"), "ssl.key.password": "locked"},
        {LOCATION: saved(tmp_path / "a", traditional + chain.encode()), "ssl.key.password": "old"},
        {LOCATION: saved(tmp_path / "b", from_windows)},
        {LOCATION: own.pkcs12_file(), "ssl.keystore.password": PASSWORD},
        *(
            {KEY: key.replace("\n", gap), CHAIN: chain.replace("\n", gap)}
            for gap in ("\n", "", "   ", "\\n")
        ),
    ]:
        assert shake_hands(configure("SSL", settings), authority.client_context()) is None


def test_old_versions_are_left_out_with_a_warning(configure, authority):
    settings = {LOCATION: authority.issue("CN=broker").pem_file()}
    configured = configure("SSL", settings | {"ssl.enabled.protocols": "TLSv1.2,TLSv1.1,TLSv1"})
    with capture_logs() as logged:
        context = tls_for(ListenerSettings(*configured))._context
    assert context.minimum_version == context.maximum_version == ssl.TLSVersion.TLSv1_2
    assert [each["versions"] for each in logged] == ["TLSv1.1,TLSv1"]
    with pytest.raises(StartupError, match=r"must list TLSv1\.2 or"):
        tls_for(ListenerSettings(*configure("SSL", settings | {"ssl.enabled.protocols": "TLSv1"})))


def test_what_cannot_be_used_is_refused_by_name(configure, authority, tmp_path):
    own, other = authority.issue("CN=broker"), authority.issue("CN=other")
    jks = saved(tmp_path / "a.jks", b"\xfe\xed\xfe\xed\0\0\0\2")
    mutual = {LOCATION: own.pem_file(), "ssl.client.auth": "required"}
    damaged = "-----BEGIN CERTIFICATE-----abcé-----END CERTIFICATE-----"
    rules = "ssl.principal.mapping.rules"
    for settings, complaint in [
        ({}, f"{LOCATION} or {KEY} must be set"),
        ({LOCATION: jks}, f"{LOCATION} names a JKS file.*keytool -importkeystore"),
        ({LOCATION: str(tmp_path)}, "cannot be read: Is a directory"),
        ({LOCATION: saved(tmp_path / "empty", b"")}, "neither PEM nor PKCS12"),
        ({LOCATION: own.pkcs12_file(), "ssl.keystore.password": "s3cret"}, "password unlocks"),
        ({LOCATION: own.pem_file("s3cret")}, "ssl.key.password does not unlock"),
        ({LOCATION: own.pem_file("s3cret"), "ssl.key.password": "x"}, "does not unlock"),
        ({LOCATION: own.chain_file}, "must hold one private key, and holds 0"),
        ({KEY: own.key_text()}, f"{CHAIN} holds no certificate"),
        ({KEY: own.key_text(), CHAIN: other.chain_text}, "does not belong to"),
        ({KEY: own.key_text(), CHAIN: damaged}, "cannot be used"),
        ({KEY: own.key_text(), LOCATION: own.pem_file()}, "both set"),
        (mutual, f"ssl.client.auth needs {TRUST}"),
        (mutual | {TRUST: jks}, f"{TRUST} names a JKS file"),
        (mutual | {"ssl.truststore.certificates": damaged}, "damaged certificate"),
        (mutual | {TRUST: own.chain_file, rules: "RULE:(/x/"}, f"{rules} has the pattern"),
        ({"listener.name.ssl.ssl.keystore.location": jks}, "--override: listener.name.ssl.ssl"),
    ]:
        with pytest.raises(StartupError, match=complaint) as refusal:
            tls_for(ListenerSettings(*configure("SSL", settings)))
        assert not re.search("s3cret|BEGIN", str(refusal.value))


def test_brokers_check_each_other(configure, authority, tmp_path):
    def settings(own, trusted=authority):
        return {LOCATION: own.pem_file(), TRUST: trusted.chain_file, "ssl.client.auth": "required"}

    own, subject = authority.issue("CN=broker"), ((("commonName", "broker"),),)
    assert shake_hands(configure("SSL", settings(own))) == subject
    assert shake_hands(configure("SASL_SSL", settings(own))) is None
    prefixed = {"listener.name.sasl_ssl.ssl.client.auth": "required"}
    assert shake_hands(configure("SASL_SSL", settings(own) | prefixed)) == subject
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(configure("SSL", settings(own, Identity(tmp_path, "CN=Another"))))

    elsewhere = settings(authority.issue("CN=broker", address="192.0.2.1"))
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        shake_hands(configure("SSL", elsewhere))
    unchecked = {"ssl.endpoint.identification.algorithm": ""}
    assert shake_hands(configure("SSL", elsewhere | unchecked)) == subject

    assert client_tls_context(*configure("SASL_PLAINTEXT", {})) is None
    with pytest.raises(StartupError, match="needs a key store"):
        client_tls_context(*configure("SSL", {"ssl.client.auth": "required"}))
