"""`cordwood demo`: a throwaway broker, and a workload that keeps its cleanup busy."""

import asyncio
import json
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from typing import Any

import click

from broker.cli.arguments import Whole
from broker.cli.output import Failure, say
from cordwood._extras import install_line

PORT = Whole(0, 65535)
SETTINGS = {
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 5000,
    "log.cleaner.backoff.ms": 4000,
    "log.segment.delete.delay.ms": 8000,
    "offsets.topic.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
}


@click.command("demo")
@click.option("--port", type=PORT, help="For Kafka clients.  [default: 9092 if it is free]")
@click.option("--admin-port", type=PORT, help="For the console.  [default: 9644 if it is free]")
def command(port: int | None, admin_port: int | None) -> None:
    """Watch segments roll, expire and compact in the console.

    Starts a broker in a temporary directory, and writes to it until Ctrl-C.

    \b
    Example:
      cordwood demo
    """
    port = _if_free(9092) if port is None else port
    admin_port = _if_free(9644) if admin_port is None else admin_port
    with tempfile.TemporaryDirectory(prefix="cordwood-demo-") as directory:
        places = {
            "listeners": f"PLAINTEXT://127.0.0.1:{port}",
            "cordwood.admin.listener": f"127.0.0.1:{admin_port}",
            "log.dirs": directory,
        }
        if not install_line("registry"):
            places["cordwood.registry.listener"] = f"127.0.0.1:{_if_free(8081)}"
        asyncio.run(_show({**SETTINGS, **places}))


def _if_free(port: int) -> int:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return port
    return 0


async def _show(settings: dict[str, object]) -> None:
    from broker.cli.commands.demo_workload import Workload

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    broker = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "cordwood", "serve"),
        *(f"--override={key}={value}" for key, value in settings.items()),
        stderr=asyncio.subprocess.PIPE,
        env={name: text for name, text in os.environ.items() if not name.startswith("CORDWOOD_")},
    )
    assert broker.stderr
    try:
        ready = await _until_ready(broker.stderr)
        bootstrap = ready["listeners"][0].partition("://")[2]
        workload = Workload(bootstrap)
        await workload.prepare()
        _introduce(ready["admin"], ready.get("registry"), bootstrap, settings["log.dirs"])
        work = asyncio.create_task(workload.run())
        others = [asyncio.create_task(each) for each in (stopping.wait(), _narrate(broker.stderr))]
        await asyncio.wait([work, *others], return_when=asyncio.FIRST_COMPLETED)
        work.cancel()
        await asyncio.wait([work], timeout=2)
        if not stopping.is_set():
            failed = work.done() and not work.cancelled()
            raise Failure(f"The demo stopped: {work.exception() if failed else 'its broker ended'}")
    finally:
        with suppress(ProcessLookupError):
            broker.kill()  # its data is about to be thrown away
        await broker.wait()


async def _until_ready(log: asyncio.StreamReader) -> dict[str, Any]:
    line = b""
    async for line in log:
        if line.startswith(b"{") and (event := json.loads(line))["event"] == "ready":
            return dict(event)
    raise Failure(line.decode(errors="replace").strip().removeprefix("Error: "))


def _introduce(url: str, registry: str | None, bootstrap: str, directory: object) -> None:
    admin = "" if url.endswith(":9644") else f" --admin {url}"
    say(f"Console: {url}", bold=True)
    say(f"Kafka:   {bootstrap}")
    if registry:
        say(f"Schemas: {registry}")
    say(f"Data:    {directory}")
    say()
    say("clicks     keeps 30 seconds of records")
    say("profiles   keeps each key's latest value")
    say("carts      does both")
    say()
    say(f"Try `cordwood explain profiles{admin}` in another terminal. Ctrl-C ends the demo.")


async def _narrate(log: asyncio.StreamReader) -> None:
    """Passes on the broker's trouble, until it ends."""
    async for line in log:
        if not line.startswith(b"{") or json.loads(line)["level"] not in ("debug", "info"):
            say(line.decode(errors="replace").rstrip(), err=True)
