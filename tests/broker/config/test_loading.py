"""Precedence, listeners, security keys, and what start-up says about the settings."""

import pytest
from structlog.testing import capture_logs

from broker.config.loading import load
from broker.config.report import report
from broker.config.settings import Endpoint
from broker.runtime.errors import StartupError


def reported(static):
    with capture_logs() as entries:
        report(static)
    return entries


def test_overrides_beat_the_environment_which_beats_the_file(load_file):
    static = load_file(
        "node.id=2\nnum.partitions=2\nbroker.rack=2",
        {"node.id": "4"},
        {"KAFKA_NODE_ID": "3", "KAFKA_NUM_PARTITIONS": "3"},
    )
    assert [(e["key"], e["value"], e["source"]) for e in reported(static)] == [
        ("node.id", "4", "--override"),
        ("num.partitions", "3", "KAFKA_NUM_PARTITIONS"),
        ("broker.rack", "2", "server.properties line 3"),
    ]
    assert (static.settings.node_id, static.settings.num_partitions) == (4, 3)
    assert static.origin_of("fetch.max.bytes") == "default"


def test_with_no_settings_only_this_machine_can_connect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = load(None, {}, {}).settings
    assert settings.endpoints == [Endpoint("PLAINTEXT", "PLAINTEXT", "localhost", 9092)]
    assert settings.data_dirs == [tmp_path / "cordwood-data"]


def test_variables_named_like_fields_are_not_read(monkeypatch):
    for name in ("node_id", "NODE_ID", "KAFKA_NODE_ID"):
        monkeypatch.setenv(name, "9")
    assert load(None, {}, {}).settings.node_id == 1


@pytest.mark.parametrize(("content", "node_id"), [("broker.id=0", 0), ("broker.id=-1", 1)])
def test_broker_id_stands_in_for_node_id(load_file, content, node_id):
    assert load_file(content).settings.node_id == node_id


def test_listeners_become_endpoints(load_file):
    static = load_file(
        "listeners=inside://:1, OUTSIDE://[::1]:2, CONTROLLER://:3, SSL://0.0.0.0:0\n"
        "advertised.listeners=OUTSIDE://kafka.example:22,INSIDE://:11,CONTROLLER://c:3\n"
        "listener.security.protocol.map=INSIDE:plaintext, OUTSIDE:SASL_SSL\n"
        "controller.listener.names=controller"
    )
    assert static.settings.endpoints == [
        Endpoint("INSIDE", "PLAINTEXT", "", 1, None, 11),
        Endpoint("OUTSIDE", "SASL_SSL", "::1", 2, "kafka.example", 22),
        Endpoint("SSL", "SSL", "0.0.0.0", 0, None, None),
    ]


def test_a_listeners_own_setting_beats_the_general_one(load_file):
    static = load_file(
        "listeners=SSL://:1,SASL_SSL://:2\n"
        "ssl.client.auth=requested\n"
        "listener.name.ssl.ssl.client.auth=REQUIRED\n"
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=scram;"
    )
    assert static.listener_setting("SSL", "ssl.client.auth") == "required"
    assert static.listener_setting("SASL_SSL", "ssl.client.auth") == "requested"
    assert static.listener_setting("SASL_SSL", "sasl.jaas.config", "SCRAM-SHA-256") == "scram;"
    assert static.listener_setting("SASL_SSL", "sasl.jaas.config", "PLAIN") is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384", "cannot honour"),
        ("principal.builder.class=com.example.Builder", "cannot honour"),
        ("create.topic.policy.class.name=com.example.Policy", "cannot honour"),
        ("delegation.token.secret.key=k", "cannot honour"),
        ("listener.name.sasl_ssl.plain.sasl.server.callback.handler.class=X", "cannot honour"),
        ("authorizer.class.name=com.example.Authorizer", "StandardAuthorizer"),
        ("authoriser.class.name=x", "did you mean authorizer.class.name"),
        ("ssl.client.oauth=required", "did you mean ssl.client.auth"),
        ("cordwood.admin.tokn=x", "did you mean cordwood.admin.token"),
        ("listener.name.sasl_sl.ssl.client.auth=required", "is for none of SASL_SSL"),
        ("listener.name.sasl_ssl.ssl.client.auth=yes", "must be one of none"),
    ],
)
def test_a_security_setting_is_never_ignored(load_file, line, message):
    with pytest.raises(StartupError, match=f"line 1: {line.partition('=')[0]} .*{message}"):
        load_file(f"{line}\nlisteners=SASL_SSL://:1")


@pytest.mark.parametrize(
    ("line", "listeners"),
    [
        ("ssl.cipher.suites=TLS_AES_256_GCM_SHA384", "SASL_PLAINTEXT://:1"),
        ("ssl.keystore.type=BCFKS", "PLAINTEXT://:1"),
        ("delegation.token.secret.key=k", "SSL://:1"),
        ("listener.name.plaintext.ssl.client.auth=yes", "PLAINTEXT://:1,SSL://:2"),
        ("listener.name.gone.ssl.client.auth=required", "PLAINTEXT://:1"),
        ("listener.name.controller.ssl.client.auth=required", "SSL://:1,CONTROLLER://:2"),
        ("listener.name.sasl_ssl.oauthbearer.sasl.login.class=X", "SASL_SSL://:1"),
        ("num.io.threads=many", "PLAINTEXT://:1"),
    ],
)
def test_a_leftover_that_changes_nothing_gets_a_warning(load_file, line, listeners):
    static = load_file(f"{line}\nlisteners={listeners}\ncontroller.listener.names=CONTROLLER")
    warned = [each["key"] for each in reported(static) if each["log_level"] == "warning"]
    assert warned == [line.partition("=")[0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("config.providers=env\nssl.key.password=${env:P}", "line 2: ssl.key.password has a"),
        ("export ssl.client.auth=required", "remove the word export"),
        ("ssl.client.auth\uff1drequired", "cannot honour"),
    ],
)
def test_a_line_that_would_be_misread_stops_start_up(load_file, content, message):
    with pytest.raises(StartupError, match=message):
        load_file(f"{content}\nlisteners=SSL://:1")


def test_keys_with_no_effect_share_one_line(load_file):
    static = load_file("num.io.threads=8\nzookeeper.connect=z:2181\nssl.cipher.suites=\n")
    (entry,) = reported(static)
    assert entry["keys"] == "num.io.threads,ssl.cipher.suites,zookeeper.connect"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("log.rentention.hours", "log.retention.hours"),
        ("listener", "listeners"),
        ("NUM_PARTITIONS", "num.partitions"),
        ("retention.hours", "log.retention.hours"),
    ],
)
def test_an_unknown_key_gets_a_warning_with_the_nearest_real_one(load_file, typed, meant):
    (entry,) = reported(load_file(f"{typed}=1"))
    assert (entry["log_level"], entry["key"], entry["nearest"]) == ("warning", typed, meant)


def test_secrets_stay_out_of_the_log(load_file):
    static = load_file(
        "cordwood.admin.token=hunter2\n"
        "listener.name.plaintext.plain.sasl.jaas.config=hunter2\n"
        "cordwood.etcd.endpoints=http://root:hunter2@localhost:2379\n"
        "my.password=hunter2\n"
        f"{'hunter2/' * 8}\n"
    )
    entries = reported(static)
    assert len(entries) == 5 and "hunter2" not in str(entries)
