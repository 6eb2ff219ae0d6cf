"""Seeking in a large log, and starting with one."""

import statistics
from functools import partial
from random import Random

import psutil

from bench.measure import MB, expect
from bench.payloads import produce_frame
from bench.replay import replay
from bench.scaling.rig import Readings, own_broker, seconds_of
from protocol.records.batch import read_header, seal
from tests.support.batches import batch, now_ms
from tests.support.client import succeeded

RECORDS_PER_BATCH = 60
BATCHES_PER_SCRIPT = 1_000
SEEKS = 500
UNSYNCED_BATCHES = 160


def big_log(megabytes: int) -> Readings:
    """Batch n is dated n ms after the first. The seeks are timed the second time round."""
    random, first_ms = Random(0), now_ms() - 3_600_000
    records = batch(*(random.randbytes(1024) for _ in range(RECORDS_PER_BATCH)), timestamp=first_ms)
    count = megabytes * MB // len(records)
    with own_broker() as this:
        broker, client = this.broker, this.broker.connect()
        topic = client.create_topic()
        for start in range(0, count, BATCHES_PER_SCRIPT):
            numbers = range(start, min(start + BATCHES_PER_SCRIPT, count))
            replay(
                this, [[produce_frame(topic, 0, _dated(records, first_ms + n)) for n in numbers]]
            )

        def by_offset(number: int) -> None:
            found = client.try_fetch(topic, number * RECORDS_PER_BATCH + 1, partition_max_bytes=1)
            expect(
                read_header(succeeded(found).records).max_timestamp,
                first_ms + number,
                "as its time",
            )

        def by_time(number: int) -> None:
            found = succeeded(client.try_list_offset(topic, first_ms + number))
            expect(found.offset, number * RECORDS_PER_BATCH, "as its offset")

        readings, targets = {}, random.sample(range(count), SEEKS)
        for name, seek in 2 * [("seek by offset, µs", by_offset), ("seek by time, µs", by_time)]:
            readings[name] = 1e6 * statistics.median(seconds_of(partial(seek, n)) for n in targets)

        broker.stop()
        readings["clean start, ms"] = 1000 * seconds_of(broker.start)
        readings["clean start, MB read with the program"] = _read_mb(broker.pid)
        replay(this, [[produce_frame(topic, 0, records)] * UNSYNCED_BATCHES])
        broker.kill()
        readings["start after 10 MB unsynced, ms"] = 1000 * seconds_of(broker.start)
        readings["start after 10 MB unsynced, MB read"] = _read_mb(broker.pid)
        this.expect_stored(topic, 1, (count + UNSYNCED_BATCHES) * RECORDS_PER_BATCH)
    return readings


def _dated(records: bytes, time_ms: int) -> bytes:
    dated, header = bytearray(records), read_header(records)
    header.base_timestamp = header.max_timestamp = time_ms
    seal(dated, header)
    return bytes(dated)


def _read_mb(pid: int) -> float:
    return float(psutil.Process(pid).io_counters().read_chars / MB)
