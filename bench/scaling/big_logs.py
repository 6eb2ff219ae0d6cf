"""Seeking in a large log, and starting with one."""

import os
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from random import Random

import psutil

from bench.measure import MB, Round, expect
from bench.payloads import produce_frame
from bench.replay import replay
from bench.scaling.rig import Readings, own_broker, seconds_of
from harness.batches import batch, now_ms
from harness.client import succeeded
from protocol.records.batch import read_header, seal

RECORDS_PER_BATCH = 60
BATCHES_PER_SCRIPT = 1_000
SEEKS = 500
RESTARTS = 5
BATCHES_BEFORE_KILL = 160


class BigLog:
    """A broker with one log, in which batch n is dated n ms after the first."""

    def __init__(self, this: Round, megabytes: int) -> None:
        self._this, self._client = this, this.broker.connect()
        self._topic = self._client.create_topic()
        random, self._first_ms = Random(0), now_ms() - 3_600_000
        values = (random.randbytes(1024) for _ in range(RECORDS_PER_BATCH))
        self._batch = batch(*values, timestamp=self._first_ms)
        self._count = 0
        self._append(megabytes * MB // len(self._batch))
        self._targets = cycle(random.sample(range(self._count), SEEKS))

    def seek(self) -> Readings:
        return {
            "seek by offset, µs": 1e6 * seconds_of(partial(self._by_offset, next(self._targets))),
            "seek by time, µs": 1e6 * seconds_of(partial(self._by_time, next(self._targets))),
        }

    def restart(self) -> Readings:
        broker = self._this.broker
        broker.stop()
        readings = {"clean start, ms": 1000 * seconds_of(broker.start)}
        readings["clean start, MB read with the program"] = _read_mb(broker.pid)
        self._append(BATCHES_BEFORE_KILL)
        broker.kill()
        readings["start after 10 MB and kill -9, ms"] = 1000 * seconds_of(broker.start)
        readings["start after 10 MB and kill -9, MB read"] = _read_mb(broker.pid)
        self._this.expect_stored(self._topic, 1, self._count * RECORDS_PER_BATCH)
        return readings

    def _append(self, batches: int) -> None:
        end = self._count + batches
        for start in range(self._count, end, BATCHES_PER_SCRIPT):
            numbers = range(start, min(start + BATCHES_PER_SCRIPT, end))
            dated = (_dated(self._batch, self._first_ms + number) for number in numbers)
            replay(self._this, [[produce_frame(self._topic, 0, each) for each in dated]])
        self._count = end

    def _by_offset(self, number: int) -> None:
        offset = number * RECORDS_PER_BATCH + 1
        found = succeeded(self._client.try_fetch(self._topic, offset, partition_max_bytes=1))
        expect(read_header(found.records).max_timestamp, self._first_ms + number, "as its time")

    def _by_time(self, number: int) -> None:
        found = succeeded(self._client.try_list_offset(self._topic, self._first_ms + number))
        expect(found.offset, number * RECORDS_PER_BATCH, "as its offset")


def side_by_side(sizes: Sequence[int]) -> list[Readings]:
    """The logs take turns, so that all meet the same noise."""
    with ExitStack() as running:
        logs = [BigLog(running.enter_context(own_broker()), megabytes) for megabytes in sizes]
        os.sync()  # or the last log's pages would be written out meanwhile
        _medians_in_turns(logs, BigLog.seek, SEEKS)  # the seeks are timed the second time round
        seeks = _medians_in_turns(logs, BigLog.seek, SEEKS)
        starts = _medians_in_turns(logs, BigLog.restart, RESTARTS)
    return [seek | start for seek, start in zip(seeks, starts, strict=True)]


def _medians_in_turns(
    logs: list[BigLog], measure: Callable[[BigLog], Readings], turns: int
) -> list[Readings]:
    by_turn = [[measure(log) for log in logs] for _ in range(turns)]
    return [
        {figure: statistics.median(each[figure] for each in of_log) for figure in of_log[0]}
        for of_log in zip(*by_turn, strict=True)
    ]


def _dated(records: bytes, time_ms: int) -> bytes:
    dated, header = bytearray(records), read_header(records)
    header.base_timestamp = header.max_timestamp = time_ms
    seal(dated, header)
    return bytes(dated)


def _read_mb(pid: int) -> float:
    return float(psutil.Process(pid).io_counters().read_chars / MB)
