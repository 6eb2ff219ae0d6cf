"""etcd as child processes: one member, or several whose links a test can cut."""

import json
import shutil
import signal
import urllib.request
from base64 import b64decode, b64encode
from contextlib import suppress

from harness.links import ETCD
from harness.processes import LOOPBACK, Child, free_port
from harness.waiting import wait_until


def encoded(text):
    """As etcd's gateway takes keys and values."""
    return b64encode(text.encode()).decode()


def under(prefix):
    return {"key": encoded(prefix + "/"), "range_end": encoded(prefix + "0")}


class Member:
    def __init__(self, home, node, flags, tls, links):
        home.mkdir(parents=True, exist_ok=True)
        self.home, self.node, self.name = home, node, f"member{-node}"
        self.port, self._peer_port = free_port(), free_port()
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        entrance = links.relay(node, self._peer_port) if links else self._peer_port
        self.peer_url = f"http://{LOOPBACK}:{entrance}"
        if links:
            links.recognise(node, self.peer_url.encode())
        self.flags = flags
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

    def launch(self, members):
        command = [
            "etcd",
            f"--name={self.name}",
            f"--data-dir={self.home / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls=http://{LOOPBACK}:{self._peer_port}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            f"--initial-cluster={','.join(f'{each.name}={each.peer_url}' for each in members)}",
            "--heartbeat-interval=20",
            f"--election-timeout={200 if len(members) == 1 else 400}",
            "--pre-vote",
            *self.flags,
        ]
        self._child = Child(command, self.home / "etcd.log")

    def kill(self):
        if self._child:
            self._child.end(signal.SIGKILL)

    def call(self, path, **body):
        with self._opener.open(f"{self.url}/v3/{path}", json.dumps(body).encode(), 10) as reply:
            return json.load(reply)

    def has_leader(self):
        assert self.running, (self.home / "etcd.log").read_text()
        with suppress(OSError):
            return self.call("maintenance/status").get("leader")


class Etcd:
    """The test's own calls go to the last member, so tests cut off the others."""

    def __init__(self, home, flags=(), tls=None, *, size=1, links=None):
        """`tls` is a client's SSLContext, if `flags` turn TLS on."""
        links = links if size > 1 else None
        self.members = [Member(home / str(n), ETCD - n, flags, tls, links) for n in range(size)]
        self.url, self.call = self.members[-1].url, self.members[-1].call

    @property
    def pid(self):
        return self.members[-1].pid

    @property
    def running(self):
        return all(each.running for each in self.members)

    def start(self):
        for each in self.members:
            each.launch(self.members)
        wait_until(lambda: all(each.has_leader() for each in self.members), "etcd to start")
        return self

    def kill(self):
        for each in self.members:
            each.kill()

    def rows(self, table):
        """The decoded rows of one of cordwood's tables."""
        found = self.call("kv/range", **under(f"/cordwood/{table}")).get("kvs", ())
        return {
            b64decode(each["key"]).decode().rpartition("/")[2]: json.loads(b64decode(each["value"]))
            for each in found
        }

    def require_login(self, password):
        """Adds the user "brokers", who may use cordwood's keys."""
        for name in ("root", "brokers"):
            self.call("auth/user/add", name=name, password=password)
            self.call("auth/role/add", name=name)
            self.call("auth/user/grant", user=name, role=name)
        permission = {"permType": "READWRITE", **under("/cordwood")}
        self.call("auth/role/grant", name="brokers", perm=permission)
        self.call("auth/enable")

    def revision(self):
        return int(self.call("kv/range", key=encoded("/"))["header"]["revision"])

    def save_snapshot(self):
        self.kill()
        for each in self.members:
            shutil.copytree(each.home / "data", each.home / "snapshot")
        self.start()

    def restore_snapshot(self):
        """If none was saved, etcd comes back empty."""
        self.kill()
        for each in self.members:
            shutil.rmtree(each.home / "data")
            if (each.home / "snapshot").exists():
                shutil.copytree(each.home / "snapshot", each.home / "data")
        self.start()
