"""Three cordwood brokers beside three of Apache Kafka: replicated writes, and a leader's death."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench.contestants import SERVER_JVM, SETTINGS
from bench.measure import BYTE_RATE, DURATION, MB, Figures, Round, touch_memory
from bench.payloads import random_batch
from bench.progress import reported
from bench.replay import CONNECTIONS
from bench.report import Row
from bench.runner import warmups_for
from bench.workloads.replayed import KB_RECORDS_IN_16K, fill
from harness.brokers import BrokerProcess, Cordwood, Kafka
from harness.client import new_topic, succeeded, unique_name
from harness.etcd import Etcd
from harness.processes import LOOPBACK, free_port
from harness.waiting import DEADLINE, wait_until
from protocol.messages.create_topics import CreatableReplicaAssignment

NODES = (1, 2, 3)
BATCHES = 10_000  # three copies come to about 460 MB

Brokers = Sequence[BrokerProcess]


def run(
    names: Sequence[str], directory: Path, scale: float, warmups: int, rounds: int
) -> list[Row]:
    """One cluster at a time: six brokers would not fit beside each other."""
    writes = Row("three replicas, acks=all, 16 KB batches", {BYTE_RATE: 1})
    failover = Row("writes resume after the leader's kill -9", {DURATION: 1})
    for name in names:
        with _cluster(name, directory / f"{name}-cluster") as brokers:
            for index in range(-warmups_for(name, warmups), rounds):
                _note(writes, name, partial(_replicated_writes, brokers, scale), counts=index >= 0)
            for index in range(rounds):  # each broker in turn, so the controller is among them
                _note(failover, name, partial(_failover, brokers, index % len(NODES)), counts=True)
    return [writes, failover]


def _note(row: Row, name: str, run: Callable[[], Figures], *, counts: bool) -> None:
    figures = reported(f"{row.title}, {name}", run)
    if counts:
        row.add(name, figures)


@contextmanager
def _cluster(name: str, home: Path) -> Iterator[Brokers]:
    brokers: list[BrokerProcess] = []
    with ExitStack() as running:
        if name == Kafka.name:
            controllers = {node: f"{LOOPBACK}:{free_port()}" for node in NODES}
            voters = ",".join(f"{node}@{address}" for node, address in controllers.items())
            for node, address in controllers.items():
                brokers.append(Kafka(home / str(node), {**SETTINGS, "node.id": node}, SERVER_JVM))
                brokers[-1].settings |= {
                    "listeners": f"PLAINTEXT://{brokers[-1].bootstrap},CONTROLLER://{address}",
                    "controller.quorum.voters": voters,
                }
        else:
            etcd = Etcd(home / "etcd", ["--heartbeat-interval=100", "--election-timeout=1000"])
            running.callback(etcd.kill)
            settings = {**SETTINGS, "cordwood.etcd.endpoints": etcd.start().url}
            brokers += [Cordwood(home / str(node), {**settings, "node.id": node}) for node in NODES]
        for broker in brokers:
            running.callback(broker.kill)
        with ThreadPoolExecutor() as threads:
            list(threads.map(BrokerProcess.start, brokers))
        yield brokers


@contextmanager
def _topic(brokers: Brokers, leader: BrokerProcess, partitions: int) -> Iterator[str]:
    replicas = [leader.node_id, *(each.node_id for each in brokers if each is not leader)]
    topic = new_topic(unique_name(), -1, {"min.insync.replicas": 2}, -1)
    topic.assignments = [CreatableReplicaAssignment(index, replicas) for index in range(partitions)]
    with leader.connect() as client:
        wait_until(lambda: len(client.metadata([]).brokers) == len(NODES), "all brokers")
        succeeded(client.try_create_topic(topic))
        client.wait_for_leaders(topic.name, partitions)
        for index in range(partitions):  # so the followers are there too
            client.produce(topic.name, b"first", partition=index)
    yield topic.name
    with leader.connect() as client:
        client.delete_topic(topic.name)
    pattern = f"{topic.name}-*"
    wait_until(lambda: not any(any(each.data_dir.glob(pattern)) for each in brokers), "deletion")


def _replicated_writes(brokers: Brokers, scale: float) -> Figures:
    leader, records = brokers[0], random_batch(KB_RECORDS_IN_16K, 1024)
    this = Round(leader, scale, (leader.host, leader.port))
    each = this.scaled(BATCHES // CONNECTIONS)
    with _topic(brokers, leader, CONNECTIONS) as topic:
        touch_memory(scale)
        started = time.perf_counter()
        fill(this, topic, CONNECTIONS, records, each)
        seconds = time.perf_counter() - started
        this.expect_stored(topic, CONNECTIONS, CONNECTIONS * (1 + each * KB_RECORDS_IN_16K))
    return {BYTE_RATE: CONNECTIONS * each * len(records) / MB / seconds}


def _failover(brokers: Brokers, victim: int) -> Figures:
    leader, records = brokers[victim], random_batch(1, 100)
    with _topic(brokers, leader, 1) as topic:
        survivors = [each.connect() for each in brokers if each is not leader]
        killed = time.perf_counter()
        leader.kill()
        while all(client.try_produce(topic, records).error_code for client in survivors):
            if time.perf_counter() > killed + DEADLINE:
                raise TimeoutError(f"{leader.name} found no new leader")
            time.sleep(0.01)
        seconds = time.perf_counter() - killed
        BrokerProcess.start(leader)
    return {DURATION: seconds * 1000}
