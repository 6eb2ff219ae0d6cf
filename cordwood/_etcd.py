"""etcd for a cluster on one machine, as the kit and `cordwood cluster local` run it.

`python -m cordwood._etcd PARENT_PID COMMAND...` runs an etcd that ends when its parent does.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from cordwood._process import LOOPBACK, START_SECONDS, Scratch, reserve
from cordwood._types import BrokerError

CHECK_SECONDS = 0.05


def check_installed() -> None:
    if not shutil.which("etcd"):
        raise BrokerError(
            "A cluster needs etcd, which is not on the PATH. Get it with "
            "`apt install etcd-server`, `brew install etcd` or `conda install -c conda-forge etcd`."
        )


def command(directory: Path, port: int, peer_port: int) -> list[str]:
    clients, peers = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{peer_port}"
    return [
        "etcd",
        f"--data-dir={directory / 'etcd'}",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        "--auto-compaction-retention=1h",
        # A lone member need not wait long to elect itself.
        "--heartbeat-interval=20",
        "--election-timeout=200",
    ]


def broker_settings(node: int, brokers: int, port: int) -> dict[str, str]:
    """For one of that many brokers, whose etcd is at `port`."""
    return {
        "node.id": str(node),
        "cordwood.etcd.endpoints": f"http://{LOOPBACK}:{port}",
        "default.replication.factor": str(min(brokers, 3)),
        "min.insync.replicas": str(min(brokers, 2)),
    }


def start(running: ExitStack) -> int:
    """Returns the port of a new etcd once it is ready. Closing `running` ends and removes it."""
    check_installed()
    running.callback((scratch := Scratch()).remove)
    log_path = scratch.path / "etcd.log"
    with ExitStack() as reserved, log_path.open("wb") as log:
        port, peer_port = (
            reserved.enter_context(reserve(LOOPBACK, 0)).getsockname()[1] for _ in range(2)
        )
        if sys.platform != "linux":  # where a reservation would keep etcd out as well
            reserved.close()
        arguments = command(scratch.path, port, peer_port)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid()), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            # etcd would take its own variables as options. Before 3.5 it needs this one on ARM.
            env={
                name: text
                for name, text in os.environ.items()
                if not name.startswith("ETCD_") or name == "ETCD_UNSUPPORTED_ARCH"
            },
            pass_fds=[scratch.hold],
            start_new_session=True,
        )
        running.callback(process.wait)
        running.callback(process.terminate)
        deadline = time.monotonic() + START_SECONDS
        while not _is_healthy(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BrokerError(f"etcd did not start:\n{log_path.read_text(errors='replace')}")
            time.sleep(CHECK_SECONDS)
    return int(port)


def _is_healthy(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(LOOPBACK, port, 1)) as asking:
        asking.request("GET", "/health")
        return asking.getresponse().status == 200
    return False


def _run_as_long_as(parent: int, arguments: list[str]) -> None:
    terminated: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: terminated.append(number))
    with subprocess.Popen(arguments) as etcd:
        while not terminated and os.getppid() == parent and etcd.poll() is None:
            time.sleep(CHECK_SECONDS)
        etcd.kill()


if __name__ == "__main__":
    _run_as_long_as(int(sys.argv[1]), sys.argv[2:])
