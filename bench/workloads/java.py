"""Kafka's own perf tools and its Java client. They time themselves, less the JVM's start."""

import re
from pathlib import Path

from bench.measure import MB, Figures, Round, expect
from bench.payloads import random_batch
from bench.workloads.replayed import KB_RECORDS_IN_16K, fill
from harness.kafka import QUIET, run_java

RECORD_BYTES = 1024
# What Kafka's scripts give a tool.
TOOL_JVM = ("-Xmx512M", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", QUIET)


def producer_tool(this: Round) -> Figures:
    count = this.scaled(250_000)
    with this.topic() as topic:
        options = ["--record-size", RECORD_BYTES, "--throughput", -1]
        with this.timed() as cost:
            output = _run_tool(this, "ProducerPerformance", topic, count, *options)
        this.expect_stored(topic, 1, count)
    records_per_second = re.findall(r"([\d.]+) records/sec", output)[-1]
    cost.seconds = count / float(records_per_second)
    return cost.of_bytes(count * RECORD_BYTES)


def consumer_tool(this: Round) -> Figures:
    with this.topic() as topic:
        count = _fill(this, topic, 1)
        with this.timed() as cost:
            output = _run_tool(this, "ConsumerPerformance", topic, count)
    names, values = (line.split(", ") for line in output.splitlines()[-2:])
    result = dict(zip(names, values, strict=True))
    expect(int(result["data.consumed.in.nMsg"]), count, "records consumed")
    cost.seconds = int(result["fetch.time.ms"]) / 1000
    return cost.of_bytes(count * RECORD_BYTES)


def consumer_group(this: Round) -> Figures:
    members, partitions = 4, 12
    with this.topic(partitions) as topic:
        count = _fill(this, topic, partitions)
        with this.timed() as cost:
            consumed, seconds = _run_program(this, "Group", topic, members, partitions)
    expect(consumed, count, "records consumed")
    cost.seconds = seconds
    return cost.of_bytes(count * RECORD_BYTES)


def transactions(this: Round) -> Figures:
    # Enough that the warm-up rounds warm the JVM: it is still speeding up after 15,000.
    count, records_each = this.scaled(2000), 10
    with this.topic() as topic, this.timed() as cost:
        committed, seconds = _run_program(this, "Transactions", topic, count, records_each)
    expect(committed, count * records_each, "committed records")
    cost.seconds = seconds
    return cost.of_requests(count)


def _fill(this: Round, topic: str, partitions: int) -> int:
    """Write what a consumer is to read, and return the number of records."""
    batches = this.scaled(450 * MB // (KB_RECORDS_IN_16K * RECORD_BYTES * partitions))
    fill(this, topic, partitions, random_batch(KB_RECORDS_IN_16K, RECORD_BYTES), batches)
    return partitions * batches * KB_RECORDS_IN_16K


def _run_tool(this: Round, name: str, topic: str, count: int, *options: object) -> str:
    common = ["--bootstrap-server", this.broker.bootstrap, "--topic", topic, "--num-records", count]
    return run_java(f"org.apache.kafka.tools.{name}", *common, *options, jvm_flags=TOOL_JVM).stdout


def _run_program(this: Round, name: str, *args: object) -> tuple[int, float]:
    """Each prints the records that it read and the nanoseconds that its work took."""
    source = Path(__file__).with_name(f"{name}.java")
    done = run_java(source, this.broker.bootstrap, *args, jvm_flags=TOOL_JVM)
    records, nanoseconds = map(int, done.stdout.split())
    return records, nanoseconds / 1e9
