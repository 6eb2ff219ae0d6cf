"""The image and compose.yaml, built and run by a real engine."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.client import unique_name
from harness.waiting import wait_until
from tests.broker.kafka_import.kafka_files import KafkaFiles
from tests.compat.docker_engine import COMPOSE, TOOLS, running_engine

MISSING = [tool for tool in (*TOOLS, COMPOSE, "etcd", "kcat") if not shutil.which(tool)]
pytestmark = [
    pytest.mark.cordwood_only("our image"),
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux"),
    pytest.mark.skipif(bool(MISSING), reason=f"needs {', '.join(MISSING)}"),
]

IMAGE = "repo-cordwood"  # as compose names it
EXAMPLES = Path(__file__).with_name("compose_files")

# Appends argv[2] to the topic "greetings", and prints all that the topic holds.
CLIENT = """
import asyncio, sys
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

async def main(address, value):
    async with AIOKafkaProducer(bootstrap_servers=address) as producer:
        written = await producer.send_and_wait("greetings", value.encode())
    async with AIOKafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest") as reader:
        reader.assign([TopicPartition("greetings", 0)])
        for _ in range(written.offset + 1):
            print((await reader.getone()).value.decode())

asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 60))
"""


@pytest.fixture(scope="module")
def engine():
    # pytest's own directories are too deep for the engine's sockets.
    with tempfile.TemporaryDirectory() as directory, running_engine(Path(directory)) as engine:
        engine.compose("build")
        yield engine


@contextmanager
def project(engine, *files):
    """Compose for those files, or for the repository's. All that it made ends with the block."""
    options = [word for file in files for word in ("-f", file)]
    try:
        yield lambda *args, **more: engine.compose(*options, *args, **more)
    finally:
        print(engine.compose(*options, "logs").stdout)
        engine.compose(*options, "down", "--volumes", "--remove-orphans")


@pytest.fixture
def composed(engine):
    """The name of the container that `docker compose up` starts."""
    with project(engine) as compose:
        compose("up", "--wait")
        yield "repo-cordwood-1"


@pytest.fixture
def start(engine):
    """`start(*docker_run_options)` names a container whose health check passes."""
    names = []

    def start(*options, arguments=()):
        names.append(name := unique_name("broker"))
        engine.docker("run", "-d", "--name", name, *options, IMAGE, *arguments)
        wait_until(lambda: '"ready"' in logs(engine, name) or not state(engine, name)["Running"])
        engine.docker("exec", name, "cordwood", "health")
        return name

    yield start
    for name in names:
        print(logs(engine, name))
        engine.docker("rm", "--force", "--volumes", name)


def logs(engine, container):
    return engine.docker("logs", container).stderr


def state(engine, container):
    return json.loads(engine.docker("inspect", "-f", "{{json .State}}", container).stdout)


def write_inside(engine, container, value):
    command = ["python3", "-c", CLIENT, "localhost:9092", value]
    return engine.docker("exec", container, *command).stdout.split()


def write_from_host(engine, value, address="localhost:9092"):
    return engine.on_host(sys.executable, "-c", CLIENT, address, value).stdout.split()


def write_from_neighbour(engine, value, address):
    client = [IMAGE, "python3", "-c", CLIENT, address, value]
    return engine.docker("run", "--rm", "--network", "repo_default", *client).stdout.split()


def has(engine, container, path):
    return engine.docker("exec", container, "test", "-e", path, check=False).returncode == 0


def test_compose_serves_the_host_and_another_container_at_once(engine, composed):
    assert write_from_host(engine, "host") == ["host"]
    assert write_from_neighbour(engine, "neighbour", "cordwood:9092") == ["host", "neighbour"]

    kcat = ["kcat", "-b", "localhost:9092"]
    assert " at localhost:9092" in engine.on_host(*kcat, "-L").stdout
    read = engine.on_host(*kcat, "-C", "-t", "greetings", "-e")
    assert read.stdout.split() == ["host", "neighbour"]
    published = sorted(engine.docker("port", composed).stdout.splitlines())
    assert published == [f"{port}/tcp -> 127.0.0.1:{port}" for port in (8081, 9092)]
    assert (
        engine.on_host(sys.executable, "-m", "cordwood", "schemas", "list", "--json").stdout.strip()
        == "[]"
    )


def test_compose_stops_cleanly_and_keeps_its_data(engine, composed):
    write_from_host(engine, "before")
    engine.compose("stop")
    assert state(engine, composed)["ExitCode"] == 0

    engine.compose("down")
    engine.compose("up", "--wait")
    assert write_from_host(engine, "after") == ["before", "after"]


def test_the_broker_is_process_1_of_a_plain_user_and_has_its_kernel(engine, start):
    name = start()
    assert engine.docker("exec", name, "stat", "-c", "%u", "/proc/1").stdout.strip() == "1000"
    assert "/_kernel." in engine.docker("exec", name, "cat", "/proc/1/maps").stdout


def test_other_peoples_health_checks_and_scripts_work(engine, start):
    name = start("--user", "54321", "-e", "KAFKA_CREATE_TOPICS=orders:3:3,users:1:1:compact")

    def tool(*command):
        return engine.docker("exec", name, *command, "--bootstrap-server", "localhost:9092").stdout

    engine.docker("exec", name, "nc", "-z", "localhost", "9092")
    engine.docker("exec", name, "bash", "-c", "echo > /dev/tcp/localhost/9092")
    for folder in ("", "/opt/kafka/bin/", "/opt/bitnami/kafka/bin/"):
        for suffix in ("", ".sh"):
            assert "Produce(0): " in tool(f"{folder}kafka-broker-api-versions{suffix}")
            assert tool(f"{folder}kafka-topics{suffix}", "--list").split() == ["orders", "users"]
    described = tool("kafka-topics", "--describe")
    assert re.search(r"Topic: orders\t.*PartitionCount: 3\t", described)
    assert re.search(r"Topic: users\t.*cleanup.policy=compact", described)
    # A login shell has a PATH of its own.
    engine.docker("exec", name, "bash", "-lc", "cordwood health && command -v kafka-topics.sh")


def test_the_health_check_fails_where_no_broker_runs(engine):
    done = engine.docker("run", "--rm", IMAGE, "cordwood", "health", check=False)
    assert done.returncode == 1 and "9092" in done.stderr


@pytest.mark.parametrize(
    ("mount", "data"),
    [
        ("/var/lib/cordwood", "/var/lib/cordwood"),
        ("/var/lib/kafka/data", "/var/lib/kafka/data"),
        ("/var/lib/kafka", "/var/lib/kafka/data"),
        ("/bitnami/kafka", "/bitnami/kafka/data"),
        ("/bitnami", "/bitnami/kafka/data"),
        ("/tmp/kraft-combined-logs", "/tmp/kraft-combined-logs"),
        ("/tmp/kafka-logs", "/tmp/kafka-logs"),
    ],
)
def test_data_goes_to_the_volume_under_any_user_id(engine, start, mount, data):
    name = start("--user", "54321:54321", "--read-only", "-v", f"{unique_name()}:{mount}")
    assert write_inside(engine, name, "kept") == ["kept"]
    assert has(engine, name, f"{data}/greetings-0")


@pytest.mark.parametrize("variable", ["KAFKA_LOG_DIRS", "KAFKA_LOG_DIR", "KAFKA_CFG_LOG_DIRS"])
def test_a_setting_takes_precedence_over_a_volume(engine, start, variable):
    name = start("-v", f"{unique_name()}:/var/lib/kafka/data", "-e", f"{variable}=/tmp/chosen")
    write_inside(engine, name, "kept")
    assert has(engine, name, "/tmp/chosen/greetings-0")
    assert not has(engine, name, "/var/lib/kafka/data/greetings-0")


def test_the_health_check_follows_a_listener_from_the_environment(engine, start):
    listeners = "KAFKA_LISTENERS=CONTROLLER://:29093,PLAINTEXT://:29092"
    name = start("-e", listeners, "-e", "KAFKA_CONTROLLER_LISTENER_NAMES=CONTROLLER")
    engine.docker("exec", name, "nc", "-z", "localhost", "29092")


def test_options_after_the_image_go_to_the_broker(engine, start):
    name = start(arguments=["--override", "log.dirs=/tmp/chosen"])
    write_inside(engine, name, "kept")
    assert has(engine, name, "/tmp/chosen/greetings-0")


@pytest.mark.parametrize(
    ("image", "inner_address", "cluster_id"),
    [
        ("apache", "broker:19092", "QXBhY2hlLWV4YW1wbGUtMQ"),
        ("confluent", "broker:29092", "Q29uZmx1ZW50LWV4YW1wbA"),
        ("bitnami", "broker:9092", None),
        ("zookeeper", "broker:29092", None),
    ],
)
def test_a_file_for_another_image_works_with_ours(engine, image, inner_address, cluster_id):
    with project(engine, EXAMPLES / f"{image}.yaml") as compose:
        compose("up", "--wait")
        assert write_from_host(engine, "host") == ["host"]
        assert write_from_neighbour(engine, "neighbour", inner_address) == ["host", "neighbour"]
        log = compose("logs", "broker").stdout
        assert "unknown setting" not in log
        assert cluster_id is None or f'"cluster_id": "{cluster_id}"' in log


def test_an_init_container_creates_its_topic(engine):
    with project(engine, EXAMPLES / "confluent.yaml") as compose:
        for _ in range(2):
            assert "orders" in compose("run", "--rm", "init").stdout.split()


def test_kafkas_volume_is_imported_by_the_command_that_the_broker_prints(engine, tmp_path):
    kafka = KafkaFiles(tmp_path / "data", node_id=0)
    kafka.add_topic("greetings", [b"kafka"])
    files = [EXAMPLES / "bitnami.yaml", tmp_path / "more.yaml"]
    volumes = [f"{kafka.path}:/bitnami/kafka/data:ro", "imported:/var/lib/cordwood"]
    more = {"services": {"broker": {"volumes": volumes}}, "volumes": {"imported": None}}
    files[1].write_text(json.dumps(more))

    with project(engine, *files) as compose:
        refusal = compose("run", "--rm", "broker", check=False)
        assert refusal.returncode == 1
        command = shlex.split(refusal.stderr.rpartition("run: ")[2])
        assert "retention.ms" not in compose("run", "--rm", "broker", *command).stdout
        compose("up", "--wait")
        assert write_from_host(engine, "cordwood") == ["kafka", "cordwood"]


def test_the_cluster_has_three_replicas_and_outlives_a_broker(engine):
    engine.add_etcd_image()
    with project(engine, "docker/compose.cluster.yaml") as compose:
        compose("up", "--wait")
        assert write_from_host(engine, "host") == ["host"]
        assert write_from_neighbour(engine, "neighbour", "broker-2:19092") == ["host", "neighbour"]

        def greetings():
            listing = engine.on_host("kcat", "-b", "localhost:9094", "-LJ", "-t", "greetings")
            return json.loads(listing.stdout)["topics"][0]["partitions"][0]

        wait_until(lambda: len(greetings()["isrs"]) == 3, "three replicas in sync")
        leader = greetings()["leader"]
        compose("kill", f"broker-{leader}")
        survivor = f"localhost:{9092 + leader % 3}"
        assert write_from_host(engine, "later", survivor) == ["host", "neighbour", "later"]

        compose("stop")
        assert state(engine, f"repo-broker-{leader % 3 + 1}-1")["ExitCode"] == 0
        compose("down")
        compose("up", "--wait")
        assert write_from_host(engine, "again") == ["host", "neighbour", "later", "again"]
