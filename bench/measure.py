"""What one round works with, and how its figures are taken."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from harness.brokers import BrokerProcess
from harness.client import new_topic, succeeded, unique_name
from harness.processes import REPOSITORY
from harness.waiting import wait_until
from protocol.messages.create_topics import CreatableReplicaAssignment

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
LOADED_MEMORY = Metric("MB after load")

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
    broker: BrokerProcess  # where the load goes: it leads every partition
    scale: float  # the share of a workload's full size
    topic_config: Mapping[str, object] = field(default_factory=dict)
    followers: Sequence[BrokerProcess] = ()

    @property
    def address(self) -> tuple[str, int]:
        return self.broker.host, self.broker.port

    @property
    def brokers(self) -> list[BrokerProcess]:
        return [self.broker, *self.followers]

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def create_topic(self, partitions: int = 1, config: Mapping[str, object] | None = None) -> str:
        topic = new_topic(unique_name(), -1, {**self.topic_config, **(config or {})}, -1)
        replicas = [broker.node_id for broker in self.brokers]
        topic.assignments = [CreatableReplicaAssignment(n, replicas) for n in range(partitions)]
        with self.broker.connect() as client:
            succeeded(client.try_create_topic(topic))
            client.wait_for_leaders(topic.name, partitions)
        copies = partitions * len(replicas)
        wait_until(lambda: len(self._folders(topic.name)) == copies, f"{topic.name}'s replicas")
        return topic.name

    @contextmanager
    def topic(
        self, partitions: int = 1, config: Mapping[str, object] | None = None
    ) -> Iterator[str]:
        """A new topic, whose files are gone afterwards, so that no round pays for another."""
        name = self.create_topic(partitions, config)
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
        wait_until(lambda: not self._folders(name), f"{name}'s files to go")

    def _folders(self, topic: str) -> list[Path]:
        return [path for broker in self.brokers for path in broker.data_dir.glob(f"{topic}-*")]

    def expect_stored(self, topic: str, partitions: int, records: int) -> None:
        with self.broker.connect() as client:
            stored = sum(client.end_offset(topic, index) for index in range(partitions))
        expect(stored, records, "records in the log")

    @contextmanager
    def timed(self, written_bytes: int = 0) -> Iterator[Cost]:
        """The result is filled in when the block ends. Its CPU is that of all the brokers."""
        settle(written_bytes * len(self.brokers))
        cost = Cost()
        before, started = sum(map(cpu_seconds, self.brokers)), time.perf_counter()
        yield cost
        cost.seconds = time.perf_counter() - started
        cost.cpu_seconds = sum(map(cpu_seconds, self.brokers)) - before


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """Not in the system's temporary directory, which is often in memory."""
    cache = REPOSITORY / ".cache"
    cache.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix="bench-", dir=cache) as directory:
        yield Path(directory)


def settle(written_bytes: int) -> None:
    """Leave the disk with nothing to do, and touch the memory that the coming writes will get.

    On a virtual machine, pages that have lain free cost several times more to write to. It takes
    far more than is written: Linux hands out its small free blocks first, and a file written in
    large pieces gets the large ones.
    """
    os.sync()
    _ = b"x" * min(6 * written_bytes, psutil.virtual_memory().available // 2)


def cpu_seconds(broker: BrokerProcess) -> float:
    """On Linux from the scheduler's own clock, since ticks of 10 ms are too coarse."""
    if sys.platform == "linux":
        return time.clock_gettime(~broker.pid << 3 | 2)
    times = psutil.Process(broker.pid).cpu_times()
    return times.user + times.system


def resident_mb(broker: BrokerProcess) -> float:
    return psutil.Process(broker.pid).memory_info().rss / MB
