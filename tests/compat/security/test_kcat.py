"""kcat, whose librdkafka is old enough to repeat its SCRAM nonce."""

import pytest

from broker.security.access import Operation, Resource
from tests.blackbox.security.secured import PASSWORD, PLAIN, SHA256, SHA512, acl
from tests.compat.clients.toolchains import require
from tests.compat.commands import run

REPEATS_NONCE = pytest.mark.cordwood_only("Kafka 4.4 refuses the repeated nonce")


def kcat(secured, listener, settings, arguments, **options):
    require("kcat")
    settings = settings | {"ssl.ca.location": secured.authority.chain_file}
    words = [f"-X{key}={value}" for key, value in settings.items()]
    return run("kcat", "-b", secured.address(listener), *words, *arguments.split(), **options)


def check_round_trip(secured, listener, settings, user):
    topic = secured.admin.create_topic()
    secured.grant(acl(user, Operation.WRITE, Resource.TOPIC, topic))
    kcat(secured, listener, settings, f"-P -t {topic}", input="hello\n")
    refused = kcat(secured, listener, settings, f"-C -e -t {topic}", check=False)
    assert "authorization failed" in refused.stderr.lower() and not refused.stdout
    secured.grant(acl(user, Operation.READ, Resource.TOPIC, topic))
    assert kcat(secured, listener, settings, f"-C -e -t {topic}").stdout == "hello\n"


@pytest.mark.parametrize(
    ("listener", "protocol"), [("SASL", "sasl_plaintext"), ("BOTH", "sasl_ssl")]
)
@pytest.mark.parametrize(
    "mechanism", [PLAIN, *(pytest.param(each, marks=REPEATS_NONCE) for each in (SHA256, SHA512))]
)
def test_a_login(secured, mechanism, listener, protocol):
    user = "alice" if mechanism == PLAIN else secured.new_user(mechanism)
    settings = {
        "security.protocol": protocol,
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": PASSWORD,
    }
    check_round_trip(secured, listener, settings, user)
    refused = kcat(secured, listener, settings | {"sasl.password": "wrong"}, "-L -m 3", check=False)
    assert refused.returncode and "Authentication failed" in refused.stderr


def test_a_certificate(secured):
    own = secured.authority.issue("CN=kcat,OU=Services").pem_file()
    settings = {
        "security.protocol": "ssl",
        "ssl.key.location": own,
        "ssl.certificate.location": own,
    }
    check_round_trip(secured, "MUTUAL", settings, "kcat")
