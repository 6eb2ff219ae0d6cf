"""cordwood and Apache Kafka as child processes, behind one interface."""

import json
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import javaproperties

from harness.client import Client, config_text
from harness.kafka import QUICK_JVM, java_command, run_java
from harness.processes import LOOPBACK, REPOSITORY, Child, free_port
from harness.waiting import wait_until

Settings = Mapping[str, object]


class StartFailed(Exception):
    """The broker ended before it was ready."""

    def __init__(self, status: int, output: str) -> None:
        super().__init__(f"the broker exited with {status}:\n{output[-5000:]}")
        self.status = status
        self.output = output


class BrokerProcess(ABC):
    """One broker whose settings, log and data are kept in `home`, across restarts.

    `settings` may be changed between runs; a value of None leaves its key out.
    """

    name: ClassVar[str]
    _READY: ClassVar[str]

    def __init__(self, home: Path, settings: Settings | None = None) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self.host = LOOPBACK
        self.port = free_port()
        self.bootstrap = f"{self.host}:{self.port}"
        self.settings: dict[str, object] = {
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.bootstrap}",
            "log.dirs": home / "data",
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
        }
        self.settings |= self._own_settings()
        self.settings |= settings or {}
        self.log_path = home / "broker.log"
        self.log_path.touch()
        self.tracebacks_expected = False  # a test that provokes one sets this
        self._settings_path = home / "server.properties"
        self._child: Child | None = None
        self._clients: list[Client] = []

    @property
    def node_id(self) -> int:
        return int(str(self.settings["node.id"]))

    @property
    def data_dirs(self) -> list[Path]:
        return [Path(entry) for entry in str(self.settings["log.dirs"]).split(",")]

    @property
    def data_dir(self) -> Path:
        return self.data_dirs[0]

    def partition_dir(self, topic: str, partition: int = 0) -> Path:
        places = [directory / f"{topic}-{partition}" for directory in self.data_dirs]
        return next((place for place in places if place.exists()), places[0])

    @property
    def pid(self) -> int:
        assert self._child, "the broker was never started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    def log_text(self, start: int = 0) -> str:
        """What the broker has printed in all its runs, from byte `start` on."""
        with self.log_path.open("rb") as log:
            log.seek(start)
            return log.read().decode(errors="replace")

    def connect(self) -> Client:
        """A new connection, which is closed when the broker stops."""
        self._clients.append(Client(self.host, self.port))
        return self._clients[-1]

    def start(self) -> Self:
        """Return once the broker serves all its partitions, or raise StartFailed."""
        assert not self.running, "the broker is running already"
        texts = {k: config_text(v) for k, v in self.settings.items() if v is not None}
        self._settings_path.write_text(javaproperties.dumps(texts, timestamp=False))
        start = self.log_path.stat().st_size
        child = self._child = self._launch()
        try:
            wait_until(
                lambda: not child.running or self._READY in self.log_text(start),
                f"{self.name} to start",
            )
            if not child.running:
                raise StartFailed(child.wait(), self.log_text(start))
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self, signal_number: int = signal.SIGTERM) -> int:
        """Shut down cleanly, and return the exit status."""
        status = self._child.end(signal_number) if self._child else 0
        while self._clients:
            self._clients.pop().close()
        return status

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def restart(self, *, kill: bool = False) -> Self:
        """Start again on the same port and data. Connect anew afterwards."""
        self.stop(signal.SIGKILL if kill else signal.SIGTERM)
        return self.start()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()

    @abstractmethod
    def _own_settings(self) -> Settings: ...

    @abstractmethod
    def _launch(self) -> Child: ...


class Cordwood(BrokerProcess):
    name = "cordwood"
    _READY = '"ready"'

    def events(self, event: str, **fields: object) -> list[dict[str, Any]]:
        """The log's entries for `event` whose fields have the given values."""
        wanted = {"event": event, **fields}
        return [entry for entry in log_entries(self.log_text()) if wanted.items() <= entry.items()]

    def _own_settings(self) -> Settings:
        return {"cordwood.admin.listener": f"{self.host}:{free_port()}"}

    def _launch(self) -> Child:
        return launch_cordwood(["serve", self._settings_path], self.log_path, cwd=self.home)


def launch_cordwood(
    args: Sequence[str | Path], output: Path, *, cwd: Path, prefix: Sequence[str] = ()
) -> Child:
    """Run this checkout's `cordwood` command, behind a wrapper command if `prefix` gives one."""
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    command = [*prefix, sys.executable, "-m", "cordwood", *args]
    return Child(command, output, cwd=cwd, env=environment)


def log_entries(text: str) -> list[dict[str, Any]]:
    """The complete JSON lines in cordwood's output."""
    return [json.loads(line) for line in text.split("\n")[:-1] if line.startswith("{")]


class Kafka(BrokerProcess):
    """A single node that is its own controller."""

    name = "kafka"
    _READY = "Kafka Server started"
    _CLUSTER_ID = "Y29yZHdvb2QncyBvcmFjbA"

    def __init__(
        self, home: Path, settings: Settings | None = None, jvm_flags: Sequence[str] = QUICK_JVM
    ) -> None:
        super().__init__(home, settings)
        self.jvm_flags = jvm_flags

    def start(self) -> Self:
        super().start()
        # Kafka says that it has started a moment before it leads its partitions.
        with Client(self.host, self.port) as client:
            wait_until(lambda: client.metadata([]).brokers, "Kafka to list itself")
            for topic in client.metadata().topics:
                client.wait_for_leaders(topic.name, len(topic.partitions))
        return self

    def _own_settings(self) -> Settings:
        controller = f"{self.host}:{free_port()}"
        return {
            "process.roles": "broker,controller",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"{self.node_id}@{controller}",
            "log.initial.task.delay.ms": 100,  # else retention first runs after 30 s
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
        }

    def _launch(self) -> Child:
        if not (self.data_dir / "meta.properties").exists():
            arguments = ["format", "-t", self._CLUSTER_ID, "-c", self._settings_path]
            run_java("kafka.tools.StorageTool", *arguments)
        flags = [*self.jvm_flags, "-Dorg.slf4j.simpleLogger.showDateTime=true"]
        command = java_command("kafka.Kafka", self._settings_path, jvm_flags=flags)
        return Child(command, self.log_path, cwd=self.home)
