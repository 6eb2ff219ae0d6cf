"""What the disk can make durable with no broker at all: append to a file, sync, and repeat."""

import os
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryFile

from bench.measure import BYTE_RATE, MB, REQUEST_RATE, Figures, settle

_sync = getattr(os, "fdatasync", os.fsync)  # macOS has no fdatasync


def small_appends(directory: Path, scale: float) -> Figures:
    return {REQUEST_RATE: _appends_per_second(directory, 4096, max(1, round(1_000 * scale)))}


def large_appends(directory: Path, scale: float) -> Figures:
    size = 3 * MB  # what the producers of large requests have in flight together
    return {BYTE_RATE: size / MB * _appends_per_second(directory, size, max(1, round(100 * scale)))}


def _appends_per_second(directory: Path, size: int, count: int) -> float:
    data = Random(0).randbytes(size)
    with TemporaryFile(dir=directory, buffering=0) as file:
        settle(size * count)
        started = time.perf_counter()
        for _ in range(count):
            file.write(data)
            _sync(file.fileno())
        return count / (time.perf_counter() - started)
