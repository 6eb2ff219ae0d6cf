"""A one-member etcd as a child process."""

import json
import signal
import urllib.request
from contextlib import suppress

from harness.processes import LOOPBACK, Child, free_port
from harness.waiting import wait_until


class Etcd:
    def __init__(self, home, flags=(), tls=None):
        """`tls` is a client's SSLContext, if `flags` turn TLS on."""
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.port, self._peer_port = home, free_port(), free_port()
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        self._flags = flags
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        self._child = None

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.running

    def start(self):
        peers = f"http://{LOOPBACK}:{self._peer_port}"
        command = [
            "etcd",
            f"--data-dir={self.home / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--heartbeat-interval=20",
            "--election-timeout=200",
            *self._flags,
        ]
        self._child = Child(command, self.home / "etcd.log")
        wait_until(self._has_leader, "etcd to start")
        return self

    def kill(self):
        if self._child:
            self._child.end(signal.SIGKILL)

    def call(self, path, **body):
        with self._opener.open(f"{self.url}/v3/{path}", json.dumps(body).encode(), 10) as reply:
            return json.load(reply)

    def _has_leader(self):
        assert self.running, (self.home / "etcd.log").read_text()
        with suppress(OSError):
            return self.call("maintenance/status").get("leader")
