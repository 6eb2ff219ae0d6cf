"""`cordwood serve`: what starts it, what stops it, and what it refuses."""

import os
import re
import signal
import socket
from contextlib import ExitStack

import psutil
import pytest

from cordwood import __version__
from harness.brokers import StartFailed, launch_cordwood, log_entries
from harness.client import Client
from harness.processes import LOOPBACK, REPOSITORY
from harness.waiting import wait_until

pytestmark = pytest.mark.cordwood_only("our own command line")

SAMPLES = REPOSITORY / "tests/broker/config/samples"
ANY_PORT = f"listeners=PLAINTEXT://{LOOPBACK}:0"


class Command:
    def __init__(self, args, folder):
        self._output = folder / f"output-{len(list(folder.iterdir()))}"
        self.child = launch_cordwood(args, self._output, cwd=folder)

    @property
    def text(self):
        return self._output.read_text()

    def events(self, name):
        return [entry for entry in log_entries(self.text) if entry["event"] == name]

    def port_when_ready(self):
        wait_until(lambda: self.events("ready") or not self.child.running, "the broker to start")
        assert self.child.running, self.text
        (ready,) = self.events("ready")
        return int(ready["listeners"][0].rpartition(":")[2])


@pytest.fixture
def run(tmp_path):
    with ExitStack() as stack:

        def launch(*args):
            command = Command(args, tmp_path)
            stack.callback(command.child.end, signal.SIGKILL)
            return command

        yield launch


@pytest.fixture
def serve(run):
    def launch(*args, overrides=(ANY_PORT,)):
        pairs = [*overrides, "cordwood.admin.listener="]
        return run("serve", *args, *(word for pair in pairs for word in ("--override", pair)))

    return launch


def round_trip(port, host=LOOPBACK):
    with Client(host, port) as client:
        topic = client.create_topic()
        client.produce(topic, b"hello")
        assert client.values(topic) == [b"hello"]


def only_line(status, output):
    assert status == 1, output
    (line,) = [line for line in output.splitlines() if not line.startswith("{")]
    return line


def refusal(broker):
    with pytest.raises(StartFailed) as failure:
        broker.start()
    return only_line(failure.value.status, failure.value.output)


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_version(run):
    command = run("--version")
    assert (command.child.wait(), command.text) == (0, f"cordwood {__version__}\n")


def test_it_needs_no_file_and_no_format_step_and_ctrl_c_stops_it(serve, tmp_path):
    command = serve(overrides=["listeners=PLAINTEXT://localhost:0"])
    port = command.port_when_ready()
    sockets = psutil.Process(command.child.pid).net_connections("tcp")
    hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert LOOPBACK in hosts and hosts <= {LOOPBACK, "::1"}
    for host in hosts:
        round_trip(port, host)
    assert list((tmp_path / "cordwood-data").glob("*-0/*.log"))
    assert command.child.end(signal.SIGINT) == 0
    assert [entry["event"] for entry in log_entries(command.text)][-1] == "stopped"
    assert len(log_entries(command.text)) == len(command.text.splitlines())


def test_kafkas_stock_file_starts_it_and_sigterm_stops_it(serve):
    overrides = [f"{ANY_PORT},CONTROLLER://{LOOPBACK}:0", "advertised.listeners=", "log.dirs=a,b"]
    command = serve(SAMPLES / "kafka.properties", overrides=overrides)
    round_trip(command.port_when_ready())
    assert len(command.events("ready")[0]["listeners"]) == 1
    (inert,) = command.events("Kafka settings with no effect here")
    assert {"process.roles", "num.io.threads"} <= set(inert["keys"].split(","))
    assert not command.events("unknown setting")
    assert command.child.end(signal.SIGTERM) == 0
    assert command.events("stopped")


def test_the_design_notes_file_starts_it_with_two_warnings(serve):
    command = serve(SAMPLES / "notes.properties")
    round_trip(command.port_when_ready())
    assert [(each["key"], each["nearest"]) for each in command.events("unknown setting")] == [
        ("log.rentention.check.interval.ms", "log.retention.check.interval.ms"),
        ("log.cleaner.thread", "log.cleaner.threads"),
    ]


@pytest.mark.parametrize("from_env", [False, True])
def test_the_environment_is_read_only_when_asked_for(serve, monkeypatch, from_env):
    monkeypatch.setenv("CORDWOOD_CONFIG", str(REPOSITORY / "config/server.properties"))
    monkeypatch.setenv("CORDWOOD_FROM_ENV", str(from_env).lower())
    monkeypatch.setenv("KAFKA_CREATE_TOPICS", "orders:2:3")  # the file lowers the 3
    monkeypatch.setenv("CLUSTER_ID", "4L6g3nShT-eMCtK--X86sw")
    with Client(LOOPBACK, serve().port_when_ready()) as client:
        metadata = client.metadata()
    topics = [(topic.name, len(topic.partitions)) for topic in metadata.topics]
    assert topics == ([("orders", 2)] if from_env else [])
    assert (metadata.cluster_id == "4L6g3nShT-eMCtK--X86sw") == from_env


def test_a_bad_value_is_one_line_and_creates_nothing(serve, tmp_path):
    (tmp_path / "my.properties").write_text("node.id=1\nlog.retention.hours=a\\nweek\n")
    command = serve("my.properties")
    line = only_line(command.child.wait(), command.text)
    assert "my.properties line 2: log.retention.hours must be a whole number" in line
    assert not (tmp_path / "cordwood-data").exists()


def test_a_busy_port_is_named(start_broker):
    broker = start_broker({"cordwood.log.level": "warning"}, started=False)
    with socket.create_server((broker.host, broker.port)):
        line = refusal(broker)
    assert broker.bootstrap in line and "in use" in line
    assert broker.log_text() == f"{line}\n"
    assert not broker.data_dir.exists()


@pytest.mark.parametrize("obstacle", ["a file", "no permission"])
def test_a_directory_that_cannot_be_written_is_named(start_broker, obstacle):
    broker = start_broker(started=False)
    if obstacle == "a file":
        broker.data_dir.touch()
    elif os.geteuid() == 0:
        pytest.skip("root may write anywhere")
    else:
        broker.data_dir.mkdir(mode=0o500)
    assert str(broker.data_dir) in refusal(broker)


def test_a_directory_that_another_broker_holds_is_refused(start_broker):
    holder = start_broker()
    line = refusal(start_broker({"log.dirs": holder.data_dir}, started=False))
    assert str(holder.data_dir) in line and "broker" in line
    round_trip(holder.port)


def test_kafkas_directory_is_left_as_it_is(start_broker):
    broker = start_broker(started=False)
    (broker.data_dir / "__cluster_metadata-0").mkdir(parents=True)
    (broker.data_dir / "meta.properties").write_text("version=1\nnode.id=1\ncluster.id=abc\n")
    before = files_in(broker.data_dir)
    assert "Apache Kafka" in refusal(broker)
    assert files_in(broker.data_dir) == before


def test_our_own_directory_is_refused_unchanged_when_it_cannot_be_trusted(start_broker):
    broker = start_broker()
    topic = broker.connect().create_topic()
    broker.connect().produce(topic, b"kept")
    broker.stop()

    def assert_refused(*words):
        before = files_in(broker.data_dir)
        line = refusal(broker)
        assert all(word in line for word in words), line
        assert files_in(broker.data_dir) == before

    identity = broker.data_dir / "meta.properties"
    current = identity.read_text()
    identity.write_text(re.sub(r"(?m)(format.*)=\d+$", r"\1=999", current))
    assert_refused(str(broker.data_dir), "format")
    identity.write_text(current)

    metadata = {path: path.read_bytes() for path in broker.data_dir.glob("*.sqlite*")}
    for path in metadata:
        path.unlink()
    assert_refused(f"{topic}-0", "metadata")
    for path, content in metadata.items():
        path.write_bytes(content)

    assert broker.start().connect().values(topic) == [b"kept"]
