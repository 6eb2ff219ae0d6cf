"""The daemon as a child process, with a temporary directory and ports that outlast a restart."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cordwood._extras import install_line
from cordwood._types import BrokerError

START_SECONDS = 120
STOP_SECONDS = 30
LOOPBACK = "127.0.0.1"
REGISTRY = "cordwood.registry.listener"

# Only waiting and upkeep are spared: a test that passes with these passes on Kafka.
DEFAULTS = {
    "listeners": f"PLAINTEXT://{LOOPBACK}:0",
    "cordwood.admin.listener": f"{LOOPBACK}:0",
    "cordwood.testing": "true",
    "cordwood.replication.clamp": "true",
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.heartbeat.interval.ms": "200",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
}
# What is meant for the application, or for measuring it.
_WITHHELD_VARIABLES = ("KAFKA_", "CORDWOOD_", "COV_CORE_", "COVERAGE_", "PYTHONWARNINGS")


class Scratch:
    """A temporary directory that goes even if this process is killed.

    A shell removes it when a pipe closes. This process and each daemon hold the pipe open.
    """

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="cordwood-")).absolute()
        read_end, self.hold = os.pipe()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; exec rm -rf -- "$1"', "cordwood-janitor", self.path],
            stdin=read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
            start_new_session=True,  # a signal to the whole test run must not end it too
        )
        os.close(read_end)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._janitor.kill()
        self._janitor.wait()
        os.close(self.hold)


class Daemon:
    """One data directory and one set of ports, served by one process after another."""

    def __init__(self, settings: dict[str, str]) -> None:
        self._scratch = Scratch()
        self._throwaway = not (settings.get("log.dirs") or settings.get("log.dir"))
        self._settings = DEFAULTS | settings
        if REGISTRY not in settings and not install_line("registry"):
            self._settings[REGISTRY] = f"{LOOPBACK}:0"
        if self._throwaway:
            self._settings["log.dir"] = str(self._scratch.path / "data")
            self._settings.setdefault("cordwood.fsync", "false")
        if self._settings.get("cordwood.log.level", "").lower() in ("warning", "error"):
            del self._settings["cordwood.log.level"]  # it would hide the line that says "ready"
        self._process: subprocess.Popen[bytes] | None = None
        self._addresses: list[tuple[str, int]] = []
        self._reservations = ExitStack()
        directories = self._settings.get("log.dirs") or self._settings["log.dir"]
        self.data_dir = Path(directories.split(",")[0].strip()).absolute()
        self.unknown_keys: dict[str, str] = {}  # each with the nearest known one
        self.log_path = self._scratch.path / "broker.log"
        self.bootstrap_servers = self.admin_url = self.registry_url = ""

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def token(self) -> str | None:
        """Of the HTTP API. A broker with security makes one up."""
        if given := self._settings.get("cordwood.admin.token"):
            return given
        with suppress(FileNotFoundError):
            return (self.data_dir / "admin.token").read_text().strip()
        return None

    def launch(self) -> None:
        """Returns when the broker is ready."""
        if sys.platform != "linux":  # where a reservation would keep the daemon out as well
            self._reservations.close()
        command = [sys.executable, "-P", "-m", "cordwood._child", str(os.getpid()), "serve"]
        with self.log_path.open("ab") as log:
            start = log.tell()
            self._process = subprocess.Popen(
                command + [f"--override={key}={text}" for key, text in self._settings.items()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={k: v for k, v in os.environ.items() if not k.startswith(_WITHHELD_VARIABLES)},
                pass_fds=[self._scratch.hold],
                start_new_session=True,  # after Ctrl-C, the test's teardown still has a broker
            )
        try:
            self._keep_addresses(self._await_ready(self._process, start))
        except BaseException:
            self.end(gently=False)
            raise
        self._reservations.close()

    def end(self, *, gently: bool) -> None:
        """Keeps the data, and keeps others off the ports."""
        process, self._process = self._process, None
        if process is None:
            return
        try:
            if gently:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(STOP_SECONDS)
        finally:
            process.kill()
            process.wait()
        for address in self._addresses:
            with suppress(OSError):
                self._reservations.enter_context(reserve(*address))

    def remove(self) -> None:
        try:
            self.end(gently=not self._throwaway)
        finally:
            self._reservations.close()
            self._scratch.remove()

    def _await_ready(self, process: subprocess.Popen[bytes], start: int) -> dict[str, Any]:
        deadline, output = time.monotonic() + START_SECONDS, b""
        with self.log_path.open("rb") as log:
            log.seek(start)
            while True:
                status = process.poll()
                output += log.read()
                if ready := _events(output, "ready"):
                    unknown = _events(output, "unknown setting")
                    self.unknown_keys = {each["key"]: each["nearest"] for each in unknown}
                    return ready[0]
                if status is not None:
                    raise BrokerError(f"The broker did not start: {_complaint(output, status)}")
                if time.monotonic() > deadline:
                    text = output.decode(errors="replace")
                    raise BrokerError(f"The broker was not ready in {START_SECONDS} s:\n{text}")
                time.sleep(0.005)

    def _keep_addresses(self, ready: dict[str, Any]) -> None:
        if not ready["admin"]:
            raise BrokerError("Broker needs the HTTP API, so cordwood.admin.listener must be set.")
        self.admin_url, self.registry_url = ready["admin"], ready.get("registry", "")
        # A listener's name need not be a valid scheme.
        urls = [urlsplit("//" + url.partition("://")[2]) for url in ready["listeners"]]
        http = {"cordwood.admin.listener": self.admin_url, REGISTRY: self.registry_url}
        for key in filter(http.get, http):
            urls.append(urlsplit(http[key]))
            self._settings[key] = f"{self._settings[key].rpartition(':')[0]}:{urls[-1].port}"
        self._addresses = [(url.hostname or "", url.port or 0) for url in urls]
        host, port = self._addresses[0]
        everywhere = host in ("", "0.0.0.0", "::")
        self.bootstrap_servers = f"{LOOPBACK}:{port}" if everywhere else urls[0].netloc
        self._settings["listeners"] = ",".join(ready["listeners"])


def reserve(host: str, port: int) -> socket.socket:
    """A bound socket that does not listen refuses clients, and its port is not handed out."""
    with ExitStack() as on_failure:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        placeholder = on_failure.enter_context(socket.socket(family))
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeholder.bind((host, port))
        on_failure.pop_all()
    return placeholder


def _events(output: bytes, name: str) -> list[dict[str, Any]]:
    """From the whole lines of the log."""
    mark, lines = f'"event": "{name}"'.encode(), output.split(b"\n")[:-1]
    return [json.loads(line) for line in lines if line.startswith(b"{") and mark in line]


def _complaint(output: bytes, status: int) -> str:
    """What the daemon printed beside its log."""
    lines = output.decode(errors="replace").splitlines()
    said = "\n".join(line for line in lines if not line.startswith("{")).removeprefix("Error: ")
    return said or "\n".join([f"it exited with status {status}", *lines])
