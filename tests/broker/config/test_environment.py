"""The variables in the single-node examples of other Kafka images."""

import pytest

from broker.config.initial_topics import InitialTopic, InitialTopics
from broker.config.settings import Endpoint
from broker.runtime.errors import StartupError
from harness.processes import REPOSITORY

IMAGE_FILE = (REPOSITORY / "docker/server.properties").read_text()

APACHE = {
    "KAFKA_NODE_ID": "1",
    "KAFKA_PROCESS_ROLES": "broker,controller",
    "KAFKA_LISTENERS": "CONTROLLER://:29093,PLAINTEXT_HOST://:9092,PLAINTEXT://:19092",
    "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT_HOST://localhost:9092,PLAINTEXT://broker:19092",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "CONTROLLER:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT",
    "KAFKA_INTER_BROKER_LISTENER_NAME": "PLAINTEXT",
    "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@broker:29093",
    "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
    "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
    "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1",
    "KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
    "KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR": "1",
    "KAFKA_LOG_DIRS": "/tmp/kraft-combined-logs",
    "CLUSTER_ID": "4L6g3nShT-eMCtK--X86sw",
}
CONFLUENT = APACHE | {"KAFKA_BROKER_ID": "1", "KAFKA_JMX_PORT": "9101", "KAFKA_JMX_HOSTNAME": "x"}
CONFLUENT_WITH_ZOOKEEPER = {
    "KAFKA_BROKER_ID": "1",
    "KAFKA_ZOOKEEPER_CONNECT": "zookeeper:2181",
    "KAFKA_ADVERTISED_LISTENERS": APACHE["KAFKA_ADVERTISED_LISTENERS"],
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT",
    "KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE": "false",
}
BITNAMI = {
    "KAFKA_CFG_NODE_ID": "0",
    "KAFKA_CFG_PROCESS_ROLES": "controller,broker",
    "KAFKA_CFG_LISTENERS": "PLAINTEXT://:9092,CONTROLLER://:9093",
    "KAFKA_CFG_ADVERTISED_LISTENERS": "PLAINTEXT://:9092",
    "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
    "KAFKA_CFG_CONTROLLER_QUORUM_VOTERS": "0@kafka:9093",
    "KAFKA_CFG_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "KAFKA_KRAFT_CLUSTER_ID": "abcdefghijklmnopqrstuv",
    "KAFKA_ENABLE_KRAFT": "yes",
    "ALLOW_PLAINTEXT_LISTENER": "yes",
}


@pytest.mark.parametrize("environ", [APACHE, CONFLUENT, CONFLUENT_WITH_ZOOKEEPER])
def test_apaches_and_confluents_examples(load_file, environ):
    static = load_file(IMAGE_FILE, environ=environ)
    assert static.settings.endpoints == [
        Endpoint("PLAINTEXT_HOST", "PLAINTEXT", "", 9092, "localhost", 9092),
        Endpoint("PLAINTEXT", "PLAINTEXT", "", 19092, "broker", 19092),
    ]
    assert static.settings.cordwood_cluster_id == environ.get("CLUSTER_ID")
    assert not static.unknown


def test_bitnamis_example(load_file):
    static = load_file(IMAGE_FILE, environ=BITNAMI)
    assert static.settings.endpoints == [Endpoint("PLAINTEXT", "PLAINTEXT", "", 9092, None, 9092)]
    assert static.settings.node_id == 0
    assert static.settings.cordwood_cluster_id == "abcdefghijklmnopqrstuv"
    assert not static.unknown


def test_an_advertised_address_does_not_move_the_listeners_that_a_file_chose(load_file):
    environ = {"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://far:2"}
    (endpoint,) = load_file("listeners=PLAINTEXT://localhost:1", environ=environ).settings.endpoints
    assert endpoint == Endpoint("PLAINTEXT", "PLAINTEXT", "localhost", 1, "far", 2)


def test_variables_for_the_jvm_and_from_kubernetes_are_passed_over(load_file):
    environ = {
        "KAFKA_HEAP_OPTS": "-Xmx1G",
        "KAFKA_OPTS": "-Dfile.encoding=UTF-8",
        "KAFKA_LOG4J_LOGGERS": "kafka=WARN",
        "KAFKA_PORT": "tcp://10.0.0.1:9092",
        "KAFKA_PORT_9092_TCP_ADDR": "10.0.0.1",
        "KAFKA_SERVICE_PORT_CLIENT": "9092",
        "KAFKA_SSL_SERVICE_HOST": "10.0.0.2",
        "KAFKA_SSL_PORT": "tcp://10.0.0.2:9093",
    }
    static = load_file(environ=environ)
    assert not static.given and not static.unknown


def test_two_underscores_are_one_and_three_are_a_dash(load_file):
    environ = {
        "KAFKA_LISTENERS": "SASL_SSL://:1",
        "KAFKA_LISTENER_NAME_SASL__SSL_SCRAM___SHA___256_SASL_JAAS_CONFIG": "module;",
    }
    static = load_file(environ=environ)
    assert static.listener_setting("SASL_SSL", "sasl.jaas.config", "SCRAM-SHA-256") == "module;"


def test_a_refusal_names_the_variable(load_file):
    with pytest.raises(StartupError, match=r"^KAFKA_NUM_PARTITIONS: "):
        load_file(environ={"KAFKA_NUM_PARTITIONS": "many"})


@pytest.mark.parametrize(
    "name",
    [
        "KAFKA_LISTENER_NAME_SASL_SSL_SCRAM_SHA_256_SASL_JAAS_CONFIG",
        "KAFKA_CFG_LISTENER_NAME_SASL_SSL_SCRAM-SHA-256_SASL_JAAS_CONFIG",
    ],
)
def test_one_underscore_does_for_those_in_a_listeners_name(load_file, name):
    environ = {
        "KAFKA_LISTENERS": "SASL://:1,SASL_SSL://:2",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "SASL:SASL_SSL",
        "KAFKA_LISTENER_NAME_SASL_SSL_CLIENT_AUTH": "required",
        "KAFKA_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH": "requested",
        name: "module;",
    }
    static = load_file(environ=environ)
    assert static.listener_setting("SASL_SSL", "sasl.jaas.config", "SCRAM-SHA-256") == "module;"
    assert static.listener_setting("SASL", "ssl.client.auth") == "required"
    assert static.listener_setting("SASL_SSL", "ssl.client.auth") == "requested"


def test_a_host_and_a_port_from_before_there_were_listeners(load_file):
    environ = {"KAFKA_ADVERTISED_HOST_NAME": "far", "KAFKA_PORT": "1", "KAFKA_ADVERTISED_PORT": "2"}
    assert load_file(IMAGE_FILE, environ=environ).settings.endpoints == [
        Endpoint("PLAINTEXT", "PLAINTEXT", "", 1, "far", 2)
    ]


@pytest.mark.parametrize(
    ("text", "separator", "topics"),
    [
        (
            "a:3:1, b.c:1:2:compact,\n d,",
            "",
            [("a", 3, 1), ("b.c", 1, 2, {"cleanup.policy": "compact"}), ("d",)],
        ),
        (
            "a:3:1:delete --config=retention.ms=60000 --config segment.ms=5,b:1:1",
            "",
            [
                (
                    "a",
                    3,
                    1,
                    {"cleanup.policy": "delete", "retention.ms": "60000", "segment.ms": "5"},
                ),
                ("b", 1, 1),
            ],
        ),
        (
            "a:1:1:compact,delete\nb",
            "$'\n'",
            [("a", 1, 1, {"cleanup.policy": "compact,delete"}), ("b",)],
        ),
    ],
)
def test_topics_to_create(load_file, text, separator, topics):
    environ = {"KAFKA_CREATE_TOPICS": text, "KAFKA_CREATE_TOPICS_SEPARATOR": separator}
    read = load_file(environ=environ).settings.cordwood_create_topics
    assert read == tuple(InitialTopic(*each) for each in topics)
    assert InitialTopics().parse(InitialTopics().show(read)) == read
