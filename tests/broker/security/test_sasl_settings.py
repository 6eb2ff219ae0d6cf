"""JAAS as people type it, and the login that brokers make to each other."""

import pytest

from broker.runtime.errors import StartupError
from broker.security import jaas
from broker.security.client import sasl_credentials
from broker.security.exposure import uses_authentication
from broker.security.listener_settings import ListenerSettings
from broker.security.sasl import Sasl
from tests.blackbox.security.secured import AUTHORIZER, PLAIN_MODULE, SCRAM_MODULE

ENABLED, BETWEEN = "sasl.enabled.mechanisms", "sasl.mechanism.inter.broker.protocol"
PLAIN_JAAS = "listener.name.sasl_plaintext.plain.sasl.jaas.config"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("M required;", {}),
        ("M REQUIRED a=b", {"a": "b"}),
        ('M required\n a = "b c;" // why\n d=\'e"\' /* f="g" */ ;', {"a": "b c;", "d": 'e"'}),
        (r'M required a="q\"\\\t\101//x"b="";', {"a": 'q"\\\tA//x', "b": ""}),
        ('M required "user_a b"="é" user_c@d.e="f";', {"user_a b": "é", "user_c@d.e": "f"}),
    ],
)
def test_jaas(text, options):
    assert jaas.parse(text) == ("M", options)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({ENABLED: "GSSAPI"}, "must list some of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"),
        ({ENABLED: "PLAIN,GSSAPI"}, "but is 'PLAIN,GSSAPI'"),
        ({}, f"{PLAIN_JAAS} needs a user_NAME"),
        ({PLAIN_JAAS: f'{PLAIN_MODULE} username="a" password="s3cret";'}, "needs a user_NAME"),
        ({PLAIN_JAAS: 'com.example.Ldap required user_a="s3cret";'}, "must name org.apache"),
        ({PLAIN_JAAS: 'user_a="s3cret";'}, "must start with a login module"),
        ({PLAIN_JAAS: f'{PLAIN_MODULE} user_a="s3cret;'}, "after character 64"),
        ({PLAIN_JAAS: f"{PLAIN_MODULE} user_a=\u201cs3cret\u201d;"}, "after character"),
        ({PLAIN_JAAS: f'{PLAIN_MODULE} user_a="b"; user_c="s3cret";'}, "after character"),
        ({PLAIN_JAAS: f"{PLAIN_MODULE} user_a=s3cret!x;"}, "after character"),
    ],
)
def test_refusals_name_the_key_and_no_secret(configure, settings, complaint):
    with pytest.raises(StartupError, match=complaint) as refusal:
        Sasl(ListenerSettings(*configure("SASL_PLAINTEXT", {ENABLED: "PLAIN"} | settings)))
    assert "s3cret" not in str(refusal.value)


def test_the_login_between_brokers(configure):
    def login(**settings):
        configured = configure("SASL_PLAINTEXT", {ENABLED: "PLAIN,SCRAM-SHA-512"} | settings)
        return sasl_credentials(*configured).login()

    own = 'username="one" password="two";'
    plain = login(**{BETWEEN: "PLAIN", PLAIN_JAAS: f"{PLAIN_MODULE} {own}"})
    assert [plain.step(b""), plain.step(b"")] == [b"\0one\0two", None]
    scram = login(**{BETWEEN: "SCRAM-SHA-512", "sasl.jaas.config": f"{SCRAM_MODULE} {own}"})
    assert scram.mechanism == "SCRAM-SHA-512" and scram.step(b"").startswith(b"n,,n=one,r=")
    with pytest.raises(StartupError, match="is GSSAPI, and must be one of PLAIN, SCRAM-SHA-512"):
        login()
    with pytest.raises(StartupError, match="needs a username and a password"):
        login(**{BETWEEN: "PLAIN"})
    assert sasl_credentials(*configure("SSL", {})) is None


def test_what_counts_as_authentication(configure):
    def uses(protocol, **settings):
        return uses_authentication(configure(protocol, settings)[0].settings)

    assert not uses("PLAINTEXT")
    assert uses("SASL_PLAINTEXT") and uses("SSL")
    assert uses("PLAINTEXT", **{"authorizer.class.name": AUTHORIZER})
