"""Users that other images take from variables and from a JAAS file can log in."""

import pytest

from tests.blackbox.security.secured import (
    MECHANISMS,
    PLAIN,
    PLAIN_MODULE,
    login_for,
    try_log_in,
)

pytestmark = pytest.mark.cordwood_only("in Kafka's images, a script reads these variables")


@pytest.fixture
def start_with(start_broker, monkeypatch):
    def start(**variables):
        for name, text in {"CORDWOOD_FROM_ENV": "true", **variables}.items():
            monkeypatch.setenv(name, text)
        broker = start_broker(started=False)
        broker.settings["listeners"] = f"SASL_PLAINTEXT://{broker.bootstrap}"
        return broker.start()

    return start


def lets_in(broker, *login):
    return not try_log_in(broker.connect(), login_for(*login)).error_code


def test_a_jaas_file(start_with, tmp_path):
    file = tmp_path / "jaas.conf"
    file.write_text(f'// The users.\nKafkaServer {{ {PLAIN_MODULE} user_shop="s"; }};\n')
    broker = start_with(
        KAFKA_OPTS=f"-Djava.security.auth.login.config={file}", KAFKA_SASL_ENABLED_MECHANISMS=PLAIN
    )
    assert lets_in(broker, PLAIN, "shop", "s") and not lets_in(broker, PLAIN, "shop", "r")


def test_bitnamis_users(start_with):
    broker = start_with(KAFKA_CLIENT_USERS="root,shop", KAFKA_CLIENT_PASSWORDS="r,s3cret")
    for mechanism in MECHANISMS:
        assert lets_in(broker, mechanism, "shop", "s3cret")
        assert not lets_in(broker, mechanism, "shop", "r")
        assert not lets_in(broker, mechanism, "user", "bitnami")  # that image's default
    assert "s3cret" not in broker.log_text()
