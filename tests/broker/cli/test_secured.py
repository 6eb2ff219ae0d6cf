from types import SimpleNamespace

import pytest

from harness.certificates import PASSWORD, Identity
from harness.client import unique_name
from harness.processes import LOOPBACK, free_port
from tests.broker.cli.running import Commands

MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required username=ann password=pw;"


@pytest.fixture(scope="module")
def secured(broker_starter, broker_kind, tmp_path_factory):
    root = Identity(tmp_path_factory.mktemp("certificates"), "CN=root")
    sasl, mutual = (f"{LOOPBACK}:{free_port()}" for _ in range(2))
    settings = {
        "listeners": f"SASL_SSL://{sasl},SSL://{mutual}",
        "ssl.keystore.location": root.issue("CN=broker").pem_file(),
        "ssl.truststore.location": root.chain_file,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": SCRAM,
        "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{MODULE} user_ann="p w" user_bob="b";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ann;User:CN=ann",
    }
    with broker_starter(broker_kind) as start:
        broker = start(settings)
        run = Commands(broker)
        run.environment["CORDWOOD_BOOTSTRAP"] = sasl
        yield SimpleNamespace(broker=broker, run=run, root=root, mutual=mutual)


def test_sasl_with_flags(secured):
    run, topic = secured.run, unique_name()
    flags = ["--ca-file", secured.root.chain_file, "--sasl-username", "ann", "--sasl-password"]
    run("produce", topic, "v", *flags, "p w")
    assert run("consume", topic, "--values", *flags, "p w") == "v\n"
    assert "Cannot log in" in run("topics", "list", *flags, "wrong", status=4)
    assert topic in run("topics", "list", *flags, "pw", "--sasl-mechanism", "SCRAM-SHA-512")
    scram = ["--sasl-mechanism", "scram-sha-256"]
    assert "does not offer" in run("topics", "list", *flags, "p w", *scram, status=4)
    bob = [*flags[:3], "bob", "--sasl-password", "b"]
    for command in (["topics", "create", "t"], ["consume", topic], ["produce", topic, "v"]):
        run(*command, *bob, status=4)


def test_a_command_config_file(secured, tmp_path):
    file = tmp_path / "client.properties"
    file.write_text(
        "\ufeffsecurity.protocol = sasl_ssl \r\nsasl.mechanism=PLAIN\r\nlinger.ms=5\r\n"
        f'sasl.jaas.config={MODULE} \\\r\n  username="ann" \\\r\n  password="p w";\r\n'
        f"ssl.truststore.location={secured.root.chain_file}\r\n"
    )
    secured.run("topics", "create", unique_name(), "--command-config", file)
    file.write_text(
        f"security.protocol=SSL\nssl.truststore.location={secured.root.chain_file}\n"
        f"ssl.keystore.location={secured.root.issue('CN=ann').pkcs12_file()}\n"
        f"ssl.keystore.password={PASSWORD}\n"
    )
    secured.run("topics", "create", unique_name(), "--command-config", file, "-b", secured.mutual)
    file.write_text(f"{file.read_text()}bootstrap.servers={secured.mutual}\n")
    env = {"CORDWOOD_BOOTSTRAP": None, "CORDWOOD_COMMAND_CONFIG": str(file)}
    secured.run("users", "add", "shop", stdin="pw\n", env=env)
    assert "shop" in secured.run("users", "list", env=env)
    file.write_text("\nsecurity.protocol=TLS")
    assert "line 2" in secured.run("topics", "list", "--command-config", file, status=2)


def test_certificates_with_flags(secured, tmp_path):
    run, ann = secured.run, secured.root.issue("CN=ann")
    (key := tmp_path / "key").write_text(ann.key_text())
    listing = ["topics", "list", "-b", secured.mutual]
    trusting = [*listing, "--ca-file", secured.root.chain_file]
    run(*trusting, "--cert-file", ann.pem_file())
    run(*trusting, "--cert-file", ann.chain_file, "--key-file", key)
    assert "TLS with" in run(*listing, "--tls", status=4)
    assert "TLS with" in run(*trusting, status=4)
    assert "PLAINTEXT" in run(*listing, status=3)


def test_the_token(secured):
    run, file = secured.run, secured.broker.data_dir / "admin.token"
    assert "--token" in run("explain", "missing", status=4)
    assert "no topic" in run("explain", "missing", "--token-file", file, status=1)
    assert "no topic" in run(
        "roll", "missing", env={"CORDWOOD_ADMIN_TOKEN": file.read_text()}, status=1
    )


def test_health_needs_no_credentials(secured, tmp_path):
    assert secured.run("health", secured.broker.home / "server.properties") == "healthy\n"
    (file := tmp_path / "no-http").write_text(
        f"listeners=SSL://{secured.mutual}\ncordwood.admin.listener="
    )
    assert secured.run("health", file) == "healthy\n"
