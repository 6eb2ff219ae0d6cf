"""Child processes that cannot outlive their parent, and ports for them to listen on."""

import random
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

from harness.waiting import DEADLINE

REPOSITORY = Path(__file__).resolve().parents[1]
LOOPBACK = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes a port during a restart.
_PORTS = range(12_000, 32_000)
_BLOCK = 100


def _own_ports() -> Iterator[int]:
    """From blocks that no other test process draws on, since a port lies idle until its use.

    A block belongs to whoever has bound its first port for UDP, which leaves TCP free.
    """
    starts = _PORTS[::_BLOCK]
    with ExitStack() as claims:
        for start in random.SystemRandom().sample(starts, len(starts)):
            with suppress(OSError):
                claims.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((LOOPBACK, start))
                yield from range(start, start + _BLOCK)


_unused_ports, _drawing = _own_ports(), threading.Lock()


def free_port(run: int = 1) -> int:
    """The first of `run` free ports in a row, which no test gets again."""
    with _drawing:
        for port in _unused_ports:
            ports = [port, *islice(_unused_ports, run - 1)]
            if ports == list(range(port, port + run)) and all(map(_is_free, ports)):
                return port
    raise OSError("found no free port")


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.bind((LOOPBACK, port))
        return True
    return False


class Child:
    """A background process whose output is appended to a file, with its errors by default."""

    def __init__(
        self,
        command: Sequence[str | Path],
        output: Path,
        *,
        errors: Path | None = None,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        with output.open("ab") as out, (errors or output).open("ab") as err:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=cwd, env=env
            )
        self.pid = self._process.pid
        # The pipe closes however this process ends, even by SIGKILL, and that ends the child.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read line || kill -9 {self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def running(self) -> bool:
        if self._process.poll() is None:
            return True
        self._dismiss_guard()
        return False

    def end(self, signal: int) -> int:
        """Send `signal`, wait, and return the exit status. Harmless once the child has ended."""
        self._process.send_signal(signal)
        return self.wait()

    def wait(self) -> int:
        try:
            return self._process.wait(DEADLINE)
        finally:
            self._process.kill()
            self._process.wait()
            self._dismiss_guard()

    def _dismiss_guard(self) -> None:
        if self._guard.returncode is None:
            self._guard.communicate(b"\n")
