"""Child processes that cannot outlive their parent, and ports for them to listen on."""

import random
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.waiting import DEADLINE

REPOSITORY = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes a port during a restart.
_PORTS = range(12_000, 32_000)


def free_port(run: int = 1) -> int:
    """The first of `run` free ports in a row."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        with ExitStack() as probes, suppress(OSError):
            for each in range(port, port + run):
                probes.enter_context(socket.socket()).bind((LOOPBACK, each))
            return port
    raise OSError("found no free port")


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
