"""Apache Kafka's jars, and ways to run its tools and one-file Java programs."""

import fcntl
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.processes import REPOSITORY

# For short runs: no optimising compiler, no collector threads, shared class data, a small heap.
QUICK_JVM = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xshare:auto",
    "-Xmx512m",
)
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
TIMEOUT = 300.0  # seconds


def kafka_libs() -> Path:
    """The folder of Kafka's jars, which Maven fills on first use."""
    libs = REPOSITORY / ".cache" / "kafka" / "libs"
    if not libs.is_dir():
        libs.parent.mkdir(parents=True, exist_ok=True)
        with (libs.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not libs.is_dir():
                _download(libs)
    return libs


def _download(libs: Path) -> None:
    if not shutil.which("mvn"):
        raise RuntimeError("fetching Apache Kafka needs Maven, and mvn is not on the PATH")
    partial = libs.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    pom = Path(__file__).with_name("pom.xml")
    goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
    # Maven makes a target folder beside the pom, so it works on a copy.
    _run(["mvn", "-B", "-q", "-f", shutil.copy(pom, libs.parent), *goal])
    partial.rename(libs)


def java_command(
    main: str | Path, *args: object, jvm_flags: Sequence[str] = (*QUICK_JVM, QUIET)
) -> list[str]:
    """The command that runs a class or a `.java` file with Kafka on the class path."""
    return ["java", *jvm_flags, "-cp", f"{kafka_libs()}/*", str(main), *map(str, args)]


def run_java(
    main: str | Path,
    *args: object,
    stdin: str = "",
    check: bool = True,
    jvm_flags: Sequence[str] = (*QUICK_JVM, QUIET),
) -> subprocess.CompletedProcess[str]:
    """Run a class or a `.java` file to its end. With `check`, a failure raises with its output."""
    return _run(java_command(main, *args, jvm_flags=jvm_flags), stdin=stdin, check=check)


def run_tool(
    name: str, *args: object, stdin: str = "", check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Run one of Kafka's tools, such as `TopicCommand` or `consumer.ConsoleConsumer`."""
    return run_java(f"org.apache.kafka.tools.{name}", *args, stdin=stdin, check=check)


def _run(
    command: Sequence[str], *, stdin: str = "", check: bool = True
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=TIMEOUT)
    if check and done.returncode:
        raise RuntimeError(
            f"{' '.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done
