"""What backup and tiering cost, with MinIO on this machine as the bucket. Needs Linux."""

import json
import statistics
import time
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import click

from bench.measure import MB, Round, expect, scratch_directory
from bench.payloads import random_batch
from bench.report import aligned, hardware, number
from bench.scaling.rig import own_broker, seconds_of
from bench.workloads.fetching import fill
from harness import s3
from harness.client import succeeded
from harness.waiting import wait_until
from protocol.records.batch import iter_batches, read_header
from storage.remote.bucket import Bucket

PARTITIONS = 4
RECORDS = 250  # of 1 KiB, in a batch
ROUNDS = 3
LONGEST_SECONDS = 1800
# So that sending overlaps with a round that lasts seconds, as it does under a lasting load.
INTERVAL = {"cordwood.bucket.interval.ms": 200}


def produce_ratios(url: str, batches: int) -> tuple[float, float, float]:
    """With backup over without: the rate until the last ack and until the last point, and CPU."""
    records = random_batch(RECORDS, 1024)

    def measure(settings: Mapping[str, object]) -> tuple[float, float, float]:
        with own_broker(settings) as this:
            topic = this.create_topic(PARTITIONS)
            _ask(this, "broker")  # which loads the HTTP API
            with this.timed(PARTITIONS * batches * len(records)) as cost:
                acknowledged = seconds_of(lambda: fill(this, topic, PARTITIONS, records, batches))
                if settings:
                    _wait_for_point(this)
            this.expect_stored(topic, PARTITIONS, PARTITIONS * batches * RECORDS)
        return acknowledged, cost.seconds, cost.cpu_seconds

    plain, _, plain_cpu = measure({})
    acknowledged, sent, cpu = measure({"cordwood.bucket.url": url, **INTERVAL})
    _empty(Bucket(url))
    return plain / acknowledged, plain / sent, cpu / plain_cpu


def replay_ratios(url: str, batches: int) -> tuple[list[float], float]:
    """One consumer's rate over a plain download's, and the broker's peak memory in MB."""
    records, bucket = random_batch(RECORDS, 1024), Bucket(url)
    budget = PARTITIONS * batches * len(records) // 10
    settings = {"cordwood.bucket.url": url, "cordwood.disk.budget.bytes": budget, **INTERVAL}
    with own_broker(settings) as this:
        config = {"remote.storage.enable": True, "segment.bytes": max(budget // 8, 1 << 20)}
        topic = this.create_topic(PARTITIONS, config)
        fill(this, topic, PARTITIONS, records, batches)
        _wait_for_point(this)
        wait_until(lambda: _local_bytes(this) <= budget, "tiering", timeout=LONGEST_SECONDS)
        tiered = batches * 6 // 10 * RECORDS  # even if one partition has all that is local
        ratios = [_replay_rate(this, topic, tiered) / _download_rate(bucket) for _ in range(ROUNDS)]
        status = Path(f"/proc/{this.broker.pid}/status").read_text()
    return ratios, int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MB


def _replay_rate(this: Round, topic: str, records: int) -> float:
    """Of the first so many records of each partition, in turn."""
    size = 0
    with this.broker.connect() as client, this.timed() as cost:
        for index in range(PARTITIONS):
            offset = 0
            while offset < records:
                answer = client.try_fetch(topic, offset, index, min_bytes=1, max_wait_ms=30_000)
                for batch in iter_batches(succeeded(answer).records):
                    expect((header := read_header(batch)).base_offset, offset, "as the offset")
                    offset, size = header.next_offset, size + len(batch)
    return size / cost.seconds


def _download_rate(bucket: Bucket) -> float:
    """Each object whole, one after another."""
    names, began = bucket.sizes(""), time.perf_counter()
    return sum(len(bucket.get(name)) for name in names) / (time.perf_counter() - began)


def _wait_for_point(this: Round) -> None:
    since = time.time()

    def is_current() -> bool:
        return bool(time.time() - _ask(this, "bucket")["age_ms"] / 1000 > since)

    wait_until(is_current, "a point", timeout=LONGEST_SECONDS)


def _local_bytes(this: Round) -> int:
    return int(sum(each["local_size"] for each in _ask(this, "topics")["topics"]))


def _ask(this: Round, path: str) -> Any:
    with closing(HTTPConnection(str(this.broker.settings["cordwood.admin.listener"]))) as admin:
        admin.request("GET", f"/api/v1/{path}")
        return json.load(admin.getresponse())


def _empty(bucket: Bucket) -> None:
    bucket.delete(list(bucket.sizes("")))


@click.command()
@click.option("--megabytes", default=2000, show_default=True, help="Written in each round.")
def main(megabytes: int) -> None:
    """Measure Produce with backup on, and a replay of a history ten times the disk budget."""
    if not s3.minio_program():
        raise click.ClickException("This needs `minio` on the PATH, or in .cache/minio/bin.")
    batches, url = megabytes * MB // PARTITIONS // (RECORDS * 1024), f"s3://{s3.BUCKET}/bench"
    with scratch_directory() as home, s3.running_minio(home) as port, s3.pointed_at(port):
        acknowledged, sent, cpu = zip(
            *(produce_ratios(url, batches) for _ in range(ROUNDS)), strict=True
        )
        replayed, peak_mb = replay_ratios(url, batches)
    lines = [("Figure", "Median", "Rounds", "Target")]
    for title, values, target in (
        ("produce with backup, over without", acknowledged, "0.85"),
        ("the same, until the bucket has it all", sent, ""),
        ("the broker's CPU for that, over without", cpu, ""),
        ("tiered replay, over a plain download", replayed, "0.5"),
        ("the broker's peak memory, MB", [peak_mb], "under 150"),
    ):
        rounds = " / ".join(map(number, values))
        lines.append((title, number(statistics.median(values)), rounds, target))
    print(f"{aligned(lines)}\n\n{hardware()}.")


if __name__ == "__main__":
    main(prog_name="python -m bench.bucket")
