"""The variables and mounted files that other images turn into TLS and SASL settings."""

import ssl
from pathlib import Path

import pytest

from broker.config import docker_images
from broker.runtime.errors import StartupError
from broker.security import jaas
from broker.security.listener_settings import ListenerSettings
from broker.security.sasl import Sasl
from harness.certificates import PASSWORD, Identity
from tests.blackbox.security.secured import PLAIN_MODULE, SCRAM_MODULE
from tests.broker.security.listening import tls_for

JAAS_FILE = f"""// Who may log in.
Client {{ org.apache.zookeeper.server.auth.DigestLoginModule required user_zoo="z"; }};
KafkaServer {{
  {SCRAM_MODULE} username="admin" password="a";
  /* user_old="o" */
  {PLAIN_MODULE}
    user_shop="s}};"; // the shop
}};
inside.KafkaServer {{ {PLAIN_MODULE} user_broker="b"; }};
"""
TWO_SASL_LISTENERS = {
    "KAFKA_LISTENERS": "OUTSIDE://:1,INSIDE://:2",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "OUTSIDE:SASL_PLAINTEXT,INSIDE:SASL_PLAINTEXT",
    "KAFKA_INTER_BROKER_LISTENER_NAME": "INSIDE",
}
SECRETS_FOLDER = {
    "KAFKA_SSL_KEYSTORE_FILENAME": "broker.jks",
    "KAFKA_SSL_KEYSTORE_CREDENTIALS": "password",
    "KAFKA_SSL_KEY_CREDENTIALS": "password",
    "KAFKA_SSL_TRUSTSTORE_FILENAME": "trusted.pem",
    "KAFKA_SSL_TRUSTSTORE_CREDENTIALS": "password",
}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """`mount(path, content)` saves a file under a root that stands for the container's."""
    monkeypatch.setattr(docker_images, "ROOT", tmp_path)

    def save(path, content):
        (file := tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return save


@pytest.fixture
def listeners(load_file, mount):
    def of(environ):
        static = load_file(environ=environ)
        return [ListenerSettings(static, each) for each in static.settings.endpoints]

    return of


@pytest.fixture
def identity(tmp_path):
    return Identity(tmp_path, "CN=Test authority").issue("CN=broker")


def test_a_jaas_file_has_a_section_for_all_listeners_and_one_for_each(listeners, mount):
    file = mount("jaas.conf", JAAS_FILE.replace("\n", "\r\n"))
    environ = TWO_SASL_LISTENERS | {
        "KAFKA_OPTS": f"-Xmx1g -Djava.security.auth.login.config={file}"
    }
    outside, inside = listeners(environ)
    assert jaas.options_for(outside, "PLAIN") == {"user_shop": "s};"}
    assert jaas.options_for(outside, "SCRAM-SHA-512") == {"username": "admin", "password": "a"}
    assert jaas.options_for(inside, "PLAIN") == {"user_broker": "b"}

    own = {"KAFKA_LISTENER_NAME_INSIDE_PLAIN_SASL_JAAS_CONFIG": f'{PLAIN_MODULE} user_own="o";'}
    assert jaas.options_for(listeners(environ | own)[1], "PLAIN") == {"user_own": "o"}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "No such file"),
        (f'KafkaServer {{\n{PLAIN_MODULE} user_a="s3cret;\n}};', "at line 2"),
        (f'KafkaServer {{ {PLAIN_MODULE} user_a="${{s3cret}}"; }};', "to fill in"),
        (f'KafkaClient {{ {PLAIN_MODULE} user_a="s3cret"; }};', "needs a user_NAME"),
    ],
)
def test_a_jaas_file_of_no_use_is_refused_by_name(listeners, mount, tmp_path, content, complaint):
    file = mount("jaas.conf", content) if content else tmp_path / "missing"
    environ = {
        "KAFKA_OPTS": f"-Djava.security.auth.login.config={file}",
        "KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN",
    }
    with pytest.raises(StartupError, match=f"^KAFKA_OPTS: .*{complaint}") as refusal:
        Sasl(listeners(TWO_SASL_LISTENERS | environ)[0])
    assert "s3cret" not in str(refusal.value)


def test_bitnamis_users(listeners, mount):
    environ = TWO_SASL_LISTENERS | {
        "KAFKA_CLIENT_USERS": "root,shop",
        "KAFKA_CLIENT_PASSWORDS_FILE": str(mount("passwords", 'r,s"\\\n')),
        "KAFKA_INTER_BROKER_USER": "broker",
        "KAFKA_INTER_BROKER_PASSWORD": "b",
    }
    outside, inside = listeners(environ)
    users = {"user_root": "r", "user_shop": 's"\\'}
    assert Sasl(outside).mechanisms == ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
    assert jaas.options_for(outside, "PLAIN") == users
    own = {"username": "broker", "password": "b", "user_broker": "b"}
    assert jaas.options_for(inside, "PLAIN") == users | own
    with pytest.raises(StartupError, match=r"^KAFKA_CLIENT_PASSWORDS: needs one for each user"):
        listeners(environ | {"KAFKA_CLIENT_USERS": "root"})


def test_stores_in_the_secrets_folder(listeners, mount, identity):
    mount("etc/kafka/secrets/broker.jks", Path(identity.pkcs12_file()).read_bytes())
    mount("etc/kafka/secrets/trusted.pem", identity.chain_text)
    mount("etc/kafka/secrets/password", f"{PASSWORD}\n")
    environ = SECRETS_FOLDER | {"KAFKA_LISTENERS": "SSL://:1", "KAFKA_SSL_CLIENT_AUTH": "required"}
    assert tls_for(*listeners(environ)).requires_certificate
    with pytest.raises(StartupError, match=r"^KAFKA_SSL_KEY_CREDENTIALS: cannot read"):
        listeners(environ | {"KAFKA_SSL_KEY_CREDENTIALS": "missing"})


@pytest.mark.parametrize(
    ("more", "mode"),
    [
        ({}, ssl.CERT_REQUIRED),
        ({"KAFKA_TLS_CLIENT_AUTH": "none"}, ssl.CERT_NONE),
        ({"KAFKA_TLS_SSL_CLIENT_AUTH": "requested"}, ssl.CERT_OPTIONAL),
    ],
)
def test_bitnamis_certificates_ask_for_the_clients_too(listeners, mount, identity, more, mode):
    mount("opt/bitnami/kafka/config/certs/kafka.keystore.pem", identity.chain_text)
    mount("opt/bitnami/kafka/config/certs/kafka.keystore.key", identity.key_text())
    mount("opt/bitnami/kafka/config/certs/kafka.truststore.pem", identity.chain_text)
    environ = {"KAFKA_CFG_LISTENERS": "SSL://:1", "KAFKA_TLS_TYPE": "PEM"} | more
    assert tls_for(*listeners(environ))._context.verify_mode == mode


def test_with_only_plaintext_listeners_no_file_is_needed(load_file, mount):
    environ = SECRETS_FOLDER | {
        "KAFKA_OPTS": "-Djava.security.auth.login.config=/missing",
        "KAFKA_TLS_CLIENT_AUTH": "none",
        "KAFKA_CLIENT_USERS": "root",
    }
    static = load_file(environ=environ)
    assert not (static.unknown or static.scram_users)


@pytest.mark.parametrize("folder", ["mnt/shared/config", "bitnami/kafka/config"])
def test_a_mounted_settings_file_lies_between_ours_and_the_variables(load_file, mount, folder):
    mount(f"{folder}/server.properties", "node.id=2\nnum.partitions=2")
    settings = load_file("node.id=1", environ={"KAFKA_NUM_PARTITIONS": "3"}).settings
    assert (settings.node_id, settings.num_partitions) == (2, 3)
    assert load_file("node.id=1").settings.node_id == 1  # without --from-env
