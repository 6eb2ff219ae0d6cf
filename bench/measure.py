"""What one round works with, and how its figures are taken."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from harness.brokers import BrokerProcess
from harness.processes import REPOSITORY
from harness.waiting import wait_until

MB = 1_000_000
GB = 1000 * MB


@dataclass(frozen=True)
class Metric:
    unit: str
    more_is_better: bool = False


BYTE_RATE = Metric("MB/s", more_is_better=True)
CPU_PER_BYTE = Metric("CPU s/GB")
REQUEST_RATE = Metric("per second", more_is_better=True)
CPU_PER_REQUEST = Metric("CPU µs each")
MEDIAN_LATENCY = Metric("p50 µs")
TAIL_LATENCY = Metric("p99 µs")
DURATION = Metric("ms")
IDLE_MEMORY = Metric("MB idle")
FINAL_MEMORY = Metric("MB after the run")

Figures = dict[Metric, float]


class RecordsLost(Exception):
    """The round's figures mean nothing, because the broker did not do all of the work."""


def expect(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise RecordsLost(f"expected {wanted:,} {what}, and found {found:,}")


@dataclass
class Cost:
    """Of one timed stretch. Where a client times itself, its figure replaces `seconds`."""

    seconds: float = 0
    cpu_seconds: float = 0

    def of_bytes(self, size: int) -> Figures:
        return {BYTE_RATE: size / MB / self.seconds, CPU_PER_BYTE: self.cpu_seconds * GB / size}

    def of_requests(self, count: int) -> Figures:
        return {REQUEST_RATE: count / self.seconds, CPU_PER_REQUEST: self.cpu_seconds * 1e6 / count}


@dataclass(frozen=True)
class Round:
    broker: BrokerProcess
    scale: float  # the share of a workload's full size
    address: tuple[str, int]  # where the load goes
    certificate: Path | None = None  # what `address` presents, if it speaks TLS

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    @contextmanager
    def topic(
        self, partitions: int = 1, config: Mapping[str, object] | None = None
    ) -> Iterator[str]:
        """A new topic, whose files are gone afterwards, so that no round pays for another."""
        with self.broker.connect() as client:
            name = client.create_topic(partitions, config)
        try:
            yield name
        except Exception:
            with suppress(OSError):  # a broker that is gone must not hide why the round failed
                self._remove_topic(name)
            raise
        self._remove_topic(name)

    def _remove_topic(self, name: str) -> None:
        with self.broker.connect() as client:
            client.delete_topic(name)
        wait_until(lambda: not any(self.broker.data_dir.glob(f"{name}-*")), f"{name}'s files to go")

    def expect_stored(self, topic: str, partitions: int, records: int) -> None:
        with self.broker.connect() as client:
            stored = sum(client.end_offset(topic, index) for index in range(partitions))
        expect(stored, records, "records in the log")

    @contextmanager
    def timed(self) -> Iterator[Cost]:
        """The result is filled in when the block ends."""
        touch_memory(self.scale)
        process, cost = psutil.Process(self.broker.pid), Cost()
        before, started = process.cpu_times(), time.perf_counter()
        yield cost
        cost.seconds = time.perf_counter() - started
        after = process.cpu_times()
        cost.cpu_seconds = after.user + after.system - before.user - before.system


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """Not in the system's temporary directory, which is often in memory."""
    cache = REPOSITORY / ".cache"
    cache.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix="bench-", dir=cache) as directory:
        yield Path(directory)


def touch_memory(scale: float) -> None:
    """On a virtual machine, pages that have lain free cost several times more to write to.

    It takes far more than a round writes: Linux hands out its small free blocks first, and a file
    written in large pieces gets the large ones.
    """
    _ = b"x" * min(round(2 * GB * scale), psutil.virtual_memory().available // 2)


def resident_mb(broker: BrokerProcess) -> float:
    return psutil.Process(broker.pid).memory_info().rss / MB
