"""Kafka's own tools on a secured broker. Each run is a JVM, so each test makes several points."""

import javaproperties
import pytest

from broker.security.access import Operation, Resource
from harness import certificates
from harness.brokers import StartFailed
from harness.client import Client, unique_name
from harness.kafka import run_tool
from harness.waiting import wait_until
from tests.blackbox.security.secured import (
    PASSWORD,
    PLAIN,
    PLAIN_MODULE,
    SCRAM_MODULE,
    SHA512,
    acl,
    describe_users,
    find_acls,
)
from tests.compat.clients.toolchains import require
from tests.compat.commands import run


def login(user, mechanism, password=PASSWORD):
    module = PLAIN_MODULE if mechanism == PLAIN else SCRAM_MODULE
    return {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": f'{module} username="{user}" password="{password}";',
    }


@pytest.fixture
def tool(secured, tmp_path):
    """`tool(client_settings, NAME, "its command line")` gives all that the tool printed."""
    require("java", "mvn")

    def printed(settings, name, arguments, stdin=""):
        trust = {
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": secured.authority.chain_file,
        }
        path = tmp_path / "client.properties"
        path.write_text(javaproperties.dumps(trust | settings))
        address = secured.address("MUTUAL" if settings["security.protocol"] == "SSL" else "BOTH")
        options = ["--bootstrap-server", address, "--command-config", path, *arguments.split()]
        done = run_tool(name, *options, stdin=stdin, check=False)
        return done.stdout + done.stderr

    return printed


@pytest.mark.long
def test_a_user_from_creation_to_removal(secured, tool):
    topic, user, group = secured.admin.create_topic(), unique_name("user"), unique_name("group")
    admin, own = login("admin", PLAIN), login(user, SHA512)
    entity = f"--entity-type users --entity-name {user}"
    adding = f"--alter {entity} --add-config SCRAM-SHA-512=[iterations=8192,password={PASSWORD}]"
    assert "Completed" in tool(admin, "ConfigCommand", adding)
    assert "SCRAM-SHA-512=iterations=8192" in tool(admin, "ConfigCommand", f"--describe {entity}")

    producing = f"--topic {topic} --sync"
    assert "AuthorizationException" in tool(own, "ConsoleProducer", producing, "refused\n")
    rights = f"--allow-principal User:{user} --producer --consumer --group {group[:-2]}"
    rights += f" --topic {topic[:-2]} --resource-pattern-type prefixed"
    tool(admin, "AclCommand", f"--add {rights}")
    listed = tool(admin, "AclCommand", f"--list --topic {topic} --resource-pattern-type match")
    assert f"principal=User:{user}, host=*, operation=WRITE, permissionType=ALLOW" in listed
    assert "ClusterAuthorizationException" in tool(own, "AclCommand", "--list")

    tool(own, "ConsoleProducer", producing, "one\ntwo\n")
    consuming = f"--topic {topic} --group {group} --from-beginning --max-messages 2"
    assert tool(own, "consumer.ConsoleConsumer", consuming).startswith("one\ntwo\n")

    tool(admin, "AclCommand", f"--remove --force {rights}")
    wait_until(lambda: not find_acls(secured.admin, principal=f"User:{user}"))
    tool(admin, "ConfigCommand", f"--alter {entity} --delete-config SCRAM-SHA-512")
    wait_until(lambda: user not in describe_users(secured.admin))
    assert "due to invalid credentials" in tool(own, "TopicCommand", "--list")


def test_a_client_certificate(secured, tool):
    topic, hidden = secured.admin.create_topic(), secured.admin.create_topic()
    secured.grant(acl("java", Operation.DESCRIBE, Resource.TOPIC, topic))
    bare = {"security.protocol": "SSL"}
    with_key = bare | {
        "ssl.keystore.location": secured.authority.issue("CN=Java,OU=Services").pkcs12_file(),
        "ssl.keystore.password": certificates.PASSWORD,
    }
    listed = tool(with_key, "TopicCommand", "--list")
    assert topic in listed and hidden not in listed
    assert "SslAuthenticationException" in tool(bare, "TopicCommand", "--list")


@pytest.mark.cordwood_only("Kafka reads JKS")
@pytest.mark.long
def test_keytools_stores_are_refused_as_jks_and_work_once_converted(start_broker, tmp_path):
    require("keytool")
    keys, trust, password = tmp_path / "keys.jks", tmp_path / "trust", certificates.PASSWORD
    authority = certificates.Identity(tmp_path, "CN=Test authority")
    making = "keytool -genkeypair -storetype JKS -keyalg RSA -dname CN=broker -ext san=ip:127.0.0.1"
    run(*making.split(), "-keystore", keys, "-storepass", password, "-keypass", password)
    trusting = ["keytool", "-importcert", "-noprompt", "-file", authority.chain_file]
    run(*trusting, "-keystore", trust, "-storepass", password)
    settings = {
        "ssl.keystore.location": keys,
        "ssl.keystore.password": password,
        "ssl.truststore.location": trust,
        "ssl.truststore.password": password,
        "ssl.client.auth": "required",
    }
    broker = start_broker(settings, started=False)
    broker.settings["listeners"] = f"SSL://{broker.bootstrap}"
    with pytest.raises(StartFailed, match="JKS file") as refusal:
        broker.start()

    advice = refusal.value.output.split("`")[1]
    run(*advice.split(), "-srcstorepass", password, "-deststorepass", password)
    broker.settings["ssl.keystore.location"] = f"{keys}.p12"
    broker.start()
    context = authority.client_context(authority.issue("CN=client"))
    shown = run("keytool", "-list", "-rfc", "-keystore", keys, "-storepass", password).stdout
    context.load_verify_locations(cadata=shown[shown.index("-----BEGIN") :])
    with Client(broker.host, broker.port) as client:
        client.socket = context.wrap_socket(client.socket, server_hostname=broker.host)
        assert client.metadata([]).brokers
