"""The workloads by name: who runs each, and the ratios that cordwood aims for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path

from bench import disk
from bench.contestants import BASELINE, CACHING, CORDWOOD, DISK, KAFKA, KAFKA_SYNCED, Contestant
from bench.measure import (
    BYTE_RATE,
    DURATION,
    IDLE_MEMORY,
    LOADED_MEMORY,
    MEDIAN_LATENCY,
    REQUEST_RATE,
    Figures,
    Metric,
    Round,
)
from bench.workloads import java, lifecycle, mixed, python_clients, queues
from bench.workloads.compaction import compaction
from bench.workloads.fetching import cached_fetches


class Setup(Enum):
    """Workloads with the same setup share their broker processes."""

    WARM = auto()  # all contestants run at once, and take turns
    FRESH = auto()  # a broker that has served nothing yet
    CLUSTER = auto()  # three brokers


@dataclass(frozen=True)
class Target:
    """A ratio of `ours` to the least of `theirs`."""

    metric: Metric
    ratio: float | None
    theirs: Sequence[Contestant]
    ours: Contestant = CORDWOOD


@dataclass(frozen=True)
class Workload:
    title: str
    run: Callable[[Round], Figures]
    contestants: Sequence[Contestant]
    targets: Sequence[Target] = ()
    jvm_warmup_seconds: float = 0  # everyone gets one round; Kafka gets rounds for this long
    setup: Setup = Setup.WARM
    scale: float = 1
    synced_kafka_share: float = 1  # of the load, where all of it would take too long
    once: bool = False  # a single round, since it spoils the setup for another
    disk: Callable[[Path, float], Figures] | None = None  # measured after each round


ALL_FOUR = (CORDWOOD, CACHING, KAFKA, KAFKA_SYNCED)
WRITERS = (CORDWOOD, KAFKA, KAFKA_SYNCED)
DEFAULTS = (CORDWOOD, KAFKA)
WITH_BASELINE = (*DEFAULTS, BASELINE)
_AS_KAFKA = [Target(REQUEST_RATE, 1, [KAFKA])]


def _no_worse(*metrics: Metric) -> list[Target]:
    return [Target(metric, 1, [BASELINE]) for metric in metrics]


# In the order in which they run. Each also warms Kafka up for those after it.
WORKLOADS = {
    "small": Workload(
        "small requests",
        mixed.small_requests,
        ALL_FOUR,
        [
            Target(REQUEST_RATE, 1, [KAFKA]),
            Target(REQUEST_RATE, 5, [KAFKA_SYNCED]),
            Target(REQUEST_RATE, 1.5, [KAFKA], ours=CACHING),
        ],
        jvm_warmup_seconds=30,
        synced_kafka_share=0.15,
        disk=disk.small_appends,
    ),
    "large": Workload(
        "large requests",
        mixed.large_requests,
        ALL_FOUR,
        [Target(BYTE_RATE, 0.8, [KAFKA, DISK])],
        jvm_warmup_seconds=6,
        synced_kafka_share=0.25,
        disk=disk.large_appends,
    ),
    "java": Workload(
        "Java producer", java.producer, WRITERS, [Target(BYTE_RATE, 0.9, [KAFKA])], 10
    ),
    "confluent": Workload("confluent-kafka producer", python_clients.confluent_producer, WRITERS),
    "aiokafka": Workload("aiokafka producer", python_clients.aiokafka_producer, WRITERS),
    "latency": Workload(
        "producer to waiting consumer",
        java.latency,
        ALL_FOUR,
        [Target(MEDIAN_LATENCY, 1, [KAFKA_SYNCED])],
        jvm_warmup_seconds=15,
    ),
    "fetch": Workload("cached fetches", cached_fetches, WITH_BASELINE, _no_worse(BYTE_RATE), 4),
    "consumer": Workload("Java consumer", partial(java.consumers, members=1), DEFAULTS, (), 4),
    "group": Workload("Java group of 4", partial(java.consumers, members=4), DEFAULTS),
    "queue": Workload(
        "share group of 1", partial(queues.share_group, workers=1), DEFAULTS, _AS_KAFKA, 30
    ),
    "queue8": Workload(
        "share group of 8", partial(queues.share_group, workers=8), DEFAULTS, _AS_KAFKA, 10
    ),
    "transactions": Workload("transactions of 10 records", java.transactions, DEFAULTS, (), 12),
    "cleaner": Workload("compaction", compaction, WITH_BASELINE, _no_worse(BYTE_RATE)),
    "memory": Workload(
        "resident memory",
        lifecycle.memory,
        WITH_BASELINE,
        _no_worse(IDLE_MEMORY, LOADED_MEMORY),
        setup=Setup.FRESH,
        once=True,
    ),
    "start": Workload(
        "launch to first record",
        lifecycle.startup,
        WITH_BASELINE,
        _no_worse(DURATION),
        setup=Setup.FRESH,
    ),
    "replicas": Workload(
        "large requests, three replicas",
        mixed.large_requests,
        DEFAULTS,
        jvm_warmup_seconds=20,
        setup=Setup.CLUSTER,
        scale=0.4,
    ),
    "failover": Workload(
        "leader's kill -9 to next write",
        lifecycle.failover,
        DEFAULTS,
        setup=Setup.CLUSTER,
        once=True,
    ),
}
