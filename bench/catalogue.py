"""The workloads by name, with the ratios to Apache Kafka that cordwood aims for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from bench.measure import (
    BYTE_RATE,
    CPU_PER_BYTE,
    DURATION,
    FINAL_MEMORY,
    IDLE_MEMORY,
    MEDIAN_LATENCY,
    REQUEST_RATE,
    TAIL_LATENCY,
    Figures,
    Metric,
    Round,
)
from bench.workloads import java, replayed
from bench.workloads.compaction import compaction
from bench.workloads.startup import startup


class Setup(Enum):
    """Workloads with the same setup share their broker processes."""

    SHARED = auto()
    TLS = auto()
    RESTARTED = auto()


@dataclass(frozen=True)
class Workload:
    title: str
    run: Callable[[Round], Figures]
    targets: Mapping[Metric, float]
    setup: Setup = Setup.SHARED


WORKLOADS = {
    "small": Workload("one small record a request", replayed.small_requests, {REQUEST_RATE: 2}),
    "16k": Workload("1 KB records, 16 KB batches", replayed.medium_batches, {BYTE_RATE: 1.8}),
    "256k": Workload("1 KB records, 256 KB batches", replayed.large_batches, {BYTE_RATE: 1.4}),
    "lz4": Workload("90-byte JSON, lz4, 160 a batch", replayed.compressed_batches, {BYTE_RATE: 2}),
    "fetch": Workload("fetch, 1 MB a request, cached", replayed.cached_fetches, {BYTE_RATE: 1.3}),
    "producer": Workload(
        "Kafka's producer perf tool", java.producer_tool, {BYTE_RATE: 1.1, CPU_PER_BYTE: 0.6}
    ),
    "consumer": Workload("Kafka's consumer perf tool", java.consumer_tool, {BYTE_RATE: 1}),
    "group": Workload("a group of 4 on 12 partitions", java.consumer_group, {BYTE_RATE: 1}),
    "transactions": Workload("transactions of 10 records", java.transactions, {REQUEST_RATE: 1}),
    "commits": Workload("offset commits", replayed.offset_commits, {REQUEST_RATE: 1}),
    "flush": Workload("flush.messages=1", replayed.flushed_requests, {REQUEST_RATE: 1}),
    "latency": Workload(
        "producer to waiting consumer", replayed.latency, {MEDIAN_LATENCY: 0.5, TAIL_LATENCY: 0.5}
    ),
    "compaction": Workload("compacting 100-byte records", compaction, {BYTE_RATE: 2}),
    "tls": Workload("16 KB batches over TLS", replayed.medium_batches, {BYTE_RATE: 1}, Setup.TLS),
    "startup": Workload("launch to first record", startup, {DURATION: 1 / 6}, Setup.RESTARTED),
}

MEMORY_TARGETS = {IDLE_MEMORY: 1 / 6, FINAL_MEMORY: 1 / 8}
