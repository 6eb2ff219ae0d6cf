"""The brokers that are compared, and how each is started, alone or as three."""

import subprocess
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.brokers import BrokerProcess, Cordwood, Kafka, Settings
from harness.etcd import Etcd
from harness.processes import LOOPBACK, Child, free_port
from harness.waiting import wait_until

# What kafka-server-start.sh passes.
SERVER_JVM = (
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
)
# These only shorten waits. Validation and durability keep their defaults.
SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    # Kafka assigns to a share group's member at its second heartbeat, and its tool's clock runs.
    "group.share.heartbeat.interval.ms": 100,
    "group.share.min.heartbeat.interval.ms": 100,
    "group.share.assignment.interval.ms": 0,
    "log.cleaner.backoff.ms": 50,
    "log.segment.delete.delay.ms": 50,
}


@dataclass(frozen=True)
class Contestant:
    """A column of the table."""

    name: str
    heading: str
    in_ratios: str
    settings: Mapping[str, object] = field(default_factory=dict, compare=False)
    topic_config: Mapping[str, object] = field(default_factory=dict, compare=False)


CORDWOOD = Contestant("cordwood", "cordwood (syncs)", "cordwood")
CACHING = Contestant(
    "caching", "cordwood, write caching (no sync)", "caching", {"cordwood.write.caching": True}
)
KAFKA = Contestant("kafka", "Kafka (no sync)", "Kafka")
KAFKA_SYNCED = Contestant(
    "kafka-synced",
    "Kafka, `flush.messages=1` (syncs)",
    "synced Kafka",
    topic_config={"flush.messages": 1},
)
BASELINE = Contestant("baseline", "baseline (its defaults)", "baseline")
DISK = Contestant("disk", "disk alone (syncs)", "disk")  # a column, but no broker

CONTESTANTS = (CORDWOOD, CACHING, KAFKA, KAFKA_SYNCED, BASELINE)


def host_of(contestant: Contestant) -> Contestant:
    """Whose process it runs on. The two Kafkas differ by topic, so one warm JVM serves both."""
    return KAFKA if contestant is KAFKA_SYNCED else contestant


class OtherCheckout(Cordwood):
    """cordwood from another checkout, with that checkout's own environment."""

    def __init__(self, home: Path, settings: Settings, checkout: Path) -> None:
        super().__init__(home, settings)
        self._python = checkout / ".venv" / "bin" / "python"

    def _launch(self) -> Child:
        # -E keeps a PYTHONPATH from bringing this checkout's code in.
        command: list[str | Path] = [self._python, "-E", "-m", "cordwood", "serve"]
        return Child([*command, self._settings_path], self.log_path, cwd=self.home)


def build(checkout: Path) -> None:
    """Give another checkout its environment, as its `make run` would."""
    subprocess.run(["make", "-s", "-C", checkout, ".venv/has-run", "bytecode"], check=True)


@contextmanager
def running(
    host: Contestant, home: Path, nodes: int, baseline: Path | None
) -> Iterator[list[BrokerProcess]]:
    def new_broker(node: int) -> BrokerProcess:
        own_home, settings = home / str(node), {**SETTINGS, **host.settings, "node.id": node}
        if host is KAFKA:
            return Kafka(own_home, settings, SERVER_JVM)
        if host is BASELINE and baseline:
            return OtherCheckout(own_home, settings, baseline)
        return Cordwood(own_home, settings)

    brokers = [new_broker(node) for node in range(1, nodes + 1)]
    with ExitStack() as started:
        if nodes > 1:
            shared = _quorum(brokers) if host is KAFKA else _etcd(home, started)
            for broker in brokers:
                broker.settings |= {**shared, "min.insync.replicas": 2}
        for broker in brokers:
            started.callback(broker.kill)
        with ThreadPoolExecutor() as threads:
            # Not Kafka's own `start`, which waits for each node to lead every partition.
            list(threads.map(BrokerProcess.start, brokers))
        with brokers[0].connect() as client:
            wait_until(lambda: len(client.metadata([]).brokers) == nodes, "all brokers")
        yield brokers


def _quorum(brokers: list[BrokerProcess]) -> Settings:
    """Make each Kafka node a controller too."""
    voters = []
    for broker in brokers:
        address = f"{LOOPBACK}:{free_port()}"
        broker.settings["listeners"] = f"PLAINTEXT://{broker.bootstrap},CONTROLLER://{address}"
        voters.append(f"{broker.node_id}@{address}")
    return {"controller.quorum.voters": ",".join(voters)}


def _etcd(home: Path, started: ExitStack) -> Settings:
    """With etcd's default timeouts, which the tests shorten."""
    etcd = Etcd(home / "etcd", ["--heartbeat-interval=100", "--election-timeout=1000"])
    started.callback(etcd.kill)
    return {"cordwood.etcd.endpoints": etcd.start().url}
