"""Kafka's Java clients. They time themselves, in one JVM that stays warm for the whole run."""

import atexit
import select
import subprocess
from functools import cache
from pathlib import Path

from bench.measure import MEDIAN_LATENCY, TAIL_LATENCY, Figures, Round, expect
from bench.payloads import random_batch
from bench.workloads.fetching import fill
from harness.kafka import java_command
from harness.waiting import DEADLINE

PARTITIONS = 12
RECORD_BYTES = 1000
RECORDS_PER_BATCH = 16
# The heap and collector that Kafka's scripts give a tool.
JVM_FLAGS = (
    "-Xmx512M",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
)


def producer(this: Round) -> Figures:
    count = this.scaled(120_000)
    with this.topic(PARTITIONS) as topic:
        with this.timed(count * RECORD_BYTES) as cost:
            acknowledged, nanoseconds = _ask(this, "produce", topic, count, RECORD_BYTES)
        expect(acknowledged, count, "acknowledged records")
        this.expect_stored(topic, PARTITIONS, count)
    cost.seconds = nanoseconds / 1e9
    return cost.of_bytes(count * RECORD_BYTES)


def consumers(this: Round, members: int) -> Figures:
    batches = this.scaled(1_200)
    count = PARTITIONS * batches * RECORDS_PER_BATCH
    with this.topic(PARTITIONS) as topic:
        fill(this, topic, PARTITIONS, random_batch(RECORDS_PER_BATCH, RECORD_BYTES), batches)
        with this.timed() as cost:
            consumed, nanoseconds = _ask(this, "consume", topic, members, PARTITIONS // members)
    expect(consumed, count, "records consumed")
    cost.seconds = nanoseconds / 1e9
    return cost.of_bytes(count * RECORD_BYTES)


def latency(this: Round) -> Figures:
    """From a producer's send until the poll of a consumer that was waiting returns the record."""
    count = this.scaled(1_500)
    with this.topic(PARTITIONS) as topic, this.timed():
        nanoseconds = sorted(_ask(this, "deliver", topic, count, 100))
    expect(len(nanoseconds), count, "deliveries")
    return {
        MEDIAN_LATENCY: nanoseconds[count // 2] / 1000,
        TAIL_LATENCY: nanoseconds[count * 99 // 100] / 1000,
    }


def transactions(this: Round) -> Figures:
    count, records_each = this.scaled(250), 10
    with this.topic(PARTITIONS) as topic:
        with this.timed() as cost:
            (nanoseconds,) = _ask(this, "transact", topic, count, records_each)
        (committed,) = _ask(this, "count", topic, count * records_each)
    expect(committed, count * records_each, "committed records")
    cost.seconds = nanoseconds / 1e9
    return cost.of_requests(count)


def _ask(this: Round, command: str, topic: str, *numbers: int) -> list[int]:
    """Run one of the commands in `Clients.java`, and return the numbers that it answers with."""
    jvm = _jvm()
    assert jvm.stdin and jvm.stdout
    print(command, this.broker.bootstrap, topic, *numbers, file=jvm.stdin, flush=True)
    if not select.select([jvm.stdout], [], [], DEADLINE)[0]:
        raise TimeoutError(f"the Java client did not {command} in {DEADLINE:g} s")
    status, _, answer = jvm.stdout.readline().partition(" ")
    if status != "ok":
        raise RuntimeError(f"the Java client failed to {command}: {answer or 'its JVM ended'}")
    return [int(number) for number in answer.split()]


@cache
def _jvm() -> subprocess.Popen[str]:
    command = java_command(Path(__file__).with_name("Clients.java"), jvm_flags=JVM_FLAGS)
    jvm = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(jvm.kill)
    return jvm
