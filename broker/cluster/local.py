"""A whole cluster on this machine, to try things on: etcd and some brokers as child processes."""

import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from broker.runtime.errors import StartupError
from cordwood import BrokerError, _etcd

HOST = "127.0.0.1"


def run_cluster(
    directory: Path,
    brokers: int,
    port: int,
    admin_port: int,
    etcd_port: int,
    overrides: Sequence[str],
    announce: Callable[[str], None],
) -> None:
    """Returns when it is signalled to stop. A broker may be killed meanwhile, as an experiment."""
    try:
        _etcd.check_installed()
    except BrokerError as error:
        raise StartupError(str(error)) from None
    directory.mkdir(parents=True, exist_ok=True)
    # SIGINT too: a shell starts its background jobs with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as children, suppress(KeyboardInterrupt):
        etcd_log = directory / "etcd.log"
        output = children.enter_context(etcd_log.open("ab"))
        etcd = _start(children, _etcd.command(directory, etcd_port, etcd_port + 1), output.fileno())
        for node in range(1, brokers + 1):
            settings = [
                *map("=".join, _etcd.broker_settings(node, brokers, etcd_port).items()),
                f"listeners=PLAINTEXT://localhost:{port + node - 1}",
                f"log.dirs={directory / f'broker-{node}'}",
                f"cordwood.admin.listener={HOST}:{admin_port + node - 1}",
                "group.initial.rebalance.delay.ms=0",
                *overrides,
            ]
            options = [part for setting in settings for part in ("--override", setting)]
            broker = _start(
                children, [sys.executable, "-P", "-m", "cordwood", "serve", *options], None
            )
            announce(f"Broker {node}: localhost:{port + node - 1}, process {broker.pid}")
        etcd.wait()
        raise StartupError(f"etcd ended; {etcd_log} says why")


def _start(children: ExitStack, command: list[str], output: int | None) -> subprocess.Popen[bytes]:
    # In a session of its own, so that Ctrl-C reaches only us, and etcd outlasts the brokers.
    child = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    children.callback(child.wait)
    children.callback(child.terminate)
    return child
