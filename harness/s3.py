"""MinIO on loopback, as a real S3 server, behind a link that a test can spoil."""

import os
import shutil
import signal
import socket
import socketserver
import threading
import urllib.request
from contextlib import contextmanager, suppress

from harness.processes import LOOPBACK, REPOSITORY, Child, free_port
from harness.waiting import wait_until

BUCKET = "backups"
_KEY, _SECRET = "cordwood-test", "cordwood-test-secret"
_UNAVAILABLE = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


def minio_program():
    """None if it is not installed."""
    return shutil.which("minio") or shutil.which("minio", path=REPOSITORY / ".cache/minio/bin")


def environment_for(port):
    """With keys and an endpoint, obstore looks for neither anywhere else."""
    return {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET,
        "AWS_REGION": "us-east-1",
        "NO_PROXY": LOOPBACK,
        "no_proxy": LOOPBACK,
    }


@contextmanager
def pointed_at(port):
    """This process and its children use that port as S3, and no account of the user's."""
    before = dict(os.environ)
    for name in [name for name in before if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(environment_for(port))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def running_minio(home):
    """Gives its port. It has the bucket `BUCKET`."""
    port, opener = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    (home / "data" / BUCKET).mkdir(parents=True)
    environment = {
        "HOME": str(home),
        "MINIO_ROOT_USER": _KEY,
        "MINIO_ROOT_PASSWORD": _SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [minio_program(), "server", "--quiet", f"--address={LOOPBACK}:{port}", home / "data"]
    child = Child(command, home / "minio.log", env=environment)

    def is_ready():
        assert child.running, (home / "minio.log").read_text()
        with suppress(OSError), opener.open(f"http://{LOOPBACK}:{port}/minio/health/cluster"):
            return True

    try:
        wait_until(is_ready, "MinIO to start")
        yield port
    finally:
        child.end(signal.SIGKILL)


class Link(socketserver.ThreadingTCPServer):
    """A relay to a port. `spoil` makes it `fail` requests, `stall` them, or `cut` replies short."""

    daemon_threads = True
    block_on_close = False

    def __init__(self, target):
        super().__init__((LOOPBACK, free_port()), None)
        self.port, self._target = self.server_address[1], target
        self.spoilt = 0  # how often it has done so
        self._fault, self._flowing = None, threading.Event()
        self._flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @contextmanager
    def spoil(self, fault):
        self._fault, self.spoilt = fault, 0
        if fault == "stall":
            self._flowing.clear()
        try:
            yield
        finally:
            self._fault = None
            self._flowing.set()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _address):
        with suppress(OSError), socket.create_connection((LOOPBACK, self._target)) as far:
            threading.Thread(target=self._carry_replies, args=(far, near), daemon=True).start()
            while data := near.recv(1 << 18):
                self.spoilt += self._fault in ("fail", "stall")
                self._flowing.wait()
                if self._fault == "fail":
                    near.sendall(_UNAVAILABLE)
                    break
                far.sendall(data)
            far.shutdown(socket.SHUT_RDWR)

    def _carry_replies(self, far, near):
        with suppress(OSError):
            while data := far.recv(1 << 18):
                if self._fault == "cut":  # the server has done what was asked
                    self.spoilt += 1
                    near.sendall(data[: len(data) * 3 // 4])
                    break
                near.sendall(data)
            near.shutdown(socket.SHUT_RDWR)
