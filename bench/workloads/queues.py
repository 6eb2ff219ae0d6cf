"""A share group works off a backlog, timed by Kafka's own `ShareConsumerPerformance`."""

from bench.measure import Figures, Round, expect
from bench.payloads import random_batch
from bench.workloads.fetching import fill
from bench.workloads.java import JVM_FLAGS, RECORD_BYTES, RECORDS_PER_BATCH
from harness.kafka import run_java
from harness.share import new_share_group

TOOL = "org.apache.kafka.tools.ShareConsumerPerformance"
PARTITIONS = 4


def share_group(this: Round, workers: int) -> Figures:
    """Many records, because the tool's clock also runs while its JVM warms up and joins."""
    batches = this.scaled(10_000)
    count = PARTITIONS * batches * RECORDS_PER_BATCH
    with this.topic(PARTITIONS) as topic, this.broker.connect() as client:
        fill(this, topic, PARTITIONS, random_batch(RECORDS_PER_BATCH, RECORD_BYTES), batches)
        options = {
            "bootstrap-server": this.broker.bootstrap,
            "topic": topic,
            "group": new_share_group(client),
            "num-records": count,
            "threads": workers,
            "timeout": 60_000,
        }
        with this.timed() as cost:
            arguments = (f"--{name}={value}" for name, value in options.items())
            output = run_java(TOOL, *arguments, jvm_flags=JVM_FLAGS).stdout
    heading, row = (line.split(", ") for line in output.splitlines() if line.count(", ") > 4)
    figures = dict(zip(heading, row, strict=True))
    expect(int(figures["data.consumed.in.nMsg"]), count, "records consumed")
    cost.seconds = int(figures["fetch.time.ms"]) / 1000
    return cost.of_requests(count)
