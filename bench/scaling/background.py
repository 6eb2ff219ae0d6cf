"""The cleaner within its limits, and what background work does to producers."""

import os
import socket
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import psutil

from bench.measure import MB, Round, expect, resident_mb
from bench.payloads import fetch_frame, produce_frame, random_batch
from bench.replay import Channel, connect, replay
from bench.scaling.rig import Readings, own_broker
from bench.workloads.compaction import RECORDS_PER_BATCH, history, is_clean
from bench.workloads.fetching import BATCHES_PER_FETCH, KB_RECORDS_IN_256K, FetchTally, fill
from harness.batches import Record
from harness.segments import ROLLING
from protocol.records.filter_rules import SLOT_BYTES

PROMPT: dict[str, float] = {"log.cleaner.backoff.ms": 50}
THROTTLE = 40 * MB
LEAST_SAMPLES = 3_000
CONSUMER_READ_BYTES = 64 << 10  # the Java client's receive.buffer.bytes


def small_map(keys: int) -> Readings:
    """The map holds a tenth of the keys."""
    map_bytes = int(keys / 10 / 0.9 * SLOT_BYTES)
    settings = {"log.cleaner.dedupe.buffer.size": map_bytes, "log.cleaner.min.cleanable.ratio": 0}
    with own_broker(PROMPT | settings) as this:
        topic, end, distinct = _dirty_topic(this, 2 * keys, 2)
        before = peak = resident_mb(this.broker)
        started = time.perf_counter()
        _start_cleaning(this, topic)
        while not is_clean(this, topic, end):
            peak = max(peak, resident_mb(this.broker))
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        expect(len(this.broker.connect().fetch_all(topic)) - 1, distinct, "records kept")
    return {"map, MB": map_bytes / MB, "memory gained, MB": peak - before, "seconds": seconds}


def throttled(records: int) -> Readings:
    with own_broker(PROMPT | {"log.cleaner.io.max.bytes.per.second": THROTTLE}) as this:
        topic, end, _ = _dirty_topic(this, records, 10)
        process = psutil.Process(this.broker.pid)
        before, started = process.io_counters(), time.perf_counter()
        _start_cleaning(this, topic)
        while not is_clean(this, topic, end):
            time.sleep(0.005)
        after, seconds = process.io_counters(), time.perf_counter() - started
    moved = after.read_chars + after.write_chars - before.read_chars - before.write_chars
    return {f"MB/s read and written, of {THROTTLE // MB} allowed": moved / MB / seconds}


def beside_the_cleaner(records: int) -> Readings:
    with own_broker(PROMPT) as this:
        busy: list[float] = []
        quiet: list[float] = []
        while len(busy) < LEAST_SAMPLES:
            topic, end, _ = _dirty_topic(this, records, 10)
            os.sync()
            quiet += _latencies(this, _countdown(500))
            _start_cleaning(this, topic)
            busy += _latencies(this, lambda: not is_clean(this, topic, end))  # noqa: B023
            this.broker.connect().delete_topic(topic)
    return _compared(quiet, busy)


def beside_a_cold_replay(megabytes: int) -> Readings:
    records, step = random_batch(KB_RECORDS_IN_256K, 1024), KB_RECORDS_IN_256K * BATCHES_PER_FETCH
    # The consumer stands for one on another machine, so it must not take the producer's core.
    with own_broker() as this, ProcessPoolExecutor(1, None, _take_only_idle_time) as consumer:
        topic = this.broker.connect().create_topic()
        fill(this, topic, 1, records, megabytes * BATCHES_PER_FETCH)
        script = [fetch_frame(topic, [0], n * step) for n in range(megabytes)]
        busy: list[float] = []
        quiet: list[float] = []
        while len(busy) < LEAST_SAMPLES:
            os.sync()
            for path in this.broker.partition_dir(topic).iterdir():
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            quiet += _latencies(this, _countdown(500))
            reading = consumer.submit(_read, this.address, script)
            busy += _latencies(this, lambda: not reading.done())  # noqa: B023
            expect(reading.result(), megabytes * step, "records fetched")
    return _compared(quiet, busy)


def _take_only_idle_time() -> None:
    """A process that is only nice still finishes its time slice before another gets the core."""
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _read(address: tuple[str, int], script: list[bytes]) -> int:
    tally = FetchTally()
    with socket.create_connection(address) as connection:
        channel = Channel(connection, script, CONSUMER_READ_BYTES)
        channel.send(1)
        while channel.unanswered:
            channel.send(channel.receive(tally.add))
    return tally.records


def _dirty_topic(this: Round, records: int, per_key: int) -> tuple[str, int, int]:
    batches, keys = history(records // RECORDS_PER_BATCH, per_key)
    client = this.broker.connect()
    topic = client.create_topic(1, ROLLING)
    replay(this, [[produce_frame(topic, 0, each) for each in batches]])
    return topic, client.produce(topic, Record(b"last", b"rolls the segment")), keys


def _start_cleaning(this: Round, topic: str) -> None:
    this.broker.connect().alter_topic(topic, {"cleanup.policy": "compact"})


def _countdown(count: int) -> Callable[[], bool]:
    remaining = iter(range(count))
    return lambda: next(remaining, None) is not None


def _latencies(this: Round, goes_on: Callable[[], bool]) -> list[float]:
    """Of one small write after another, a millisecond apart, in µs."""
    topic, samples = this.broker.connect().create_topic(), []
    frame = produce_frame(topic, 0, random_batch(1, 100))
    with connect(this) as connection:
        channel = Channel(connection, [frame] * 1_000_000)
        while goes_on():
            time.sleep(0.001)
            started = time.perf_counter()
            channel.send(1)
            while channel.unanswered:
                channel.receive(None)
            samples.append((time.perf_counter() - started) * 1e6)
    this.expect_stored(topic, 1, len(samples))
    return samples


def _compared(quiet: list[float], busy: list[float]) -> Readings:
    calm, loaded = (statistics.quantiles(each, n=100)[98] for each in (quiet, busy))
    return {"quiet p99, µs": calm, "busy p99, µs": loaded, "busy over quiet": loaded / calm}
