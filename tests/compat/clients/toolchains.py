"""Building the test programs on first use, into `.cache/`."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.kafka import QUICK_JVM, QUIET, kafka_libs
from harness.processes import REPOSITORY

BUILD_TIMEOUT = 600  # seconds


def require(*programs):
    """Skip the test if a program is missing; in CI, where all should be there, fail it."""
    for program in programs:
        if not shutil.which(program):
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"{program} is not on the PATH")


def built(sources: Path, *commands) -> Path:
    """A copy of the folder in which the commands have run, made again when either changes."""
    files = sorted(p for p in sources.rglob("*") if p.is_file() and p.suffix != ".pyc")
    digest = hashlib.sha256(repr(commands).encode() + b"".join(p.read_bytes() for p in files))
    target = REPOSITORY / ".cache" / "programs" / f"{sources.name}-{digest.hexdigest()[:12]}"
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.is_dir():
            partial = target.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            shutil.copytree(sources, partial)
            for command in commands:
                subprocess.run(command, cwd=partial, check=True, timeout=BUILD_TIMEOUT)
            partial.rename(target)
    return target


def java_program(sources: Path, main: str) -> list[str]:
    """The command that runs a class, with Kafka and the folder's classes on the class path."""
    require("java", "javac", "mvn")
    jars = f"{kafka_libs()}/*"
    names = sorted(path.name for path in sources.glob("*.java"))
    classes = built(sources, ["javac", "-proc:none", "-cp", jars, *names])
    return ["java", *QUICK_JVM, QUIET, "-cp", f"{classes}:{jars}", main]
