"""Counts of the requests that a broker has answered, cheap enough to keep for every one."""

from bisect import bisect_left

LATENCY_BOUNDS_SECONDS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 30.0)


class ApiTraffic:
    __slots__ = ("bytes_in", "bytes_out", "latencies", "seconds")

    def __init__(self) -> None:
        # How many took up to each bound and more than the one before. The last has no bound.
        self.latencies = [0] * (len(LATENCY_BOUNDS_SECONDS) + 1)
        self.seconds = 0.0
        self.bytes_in = 0
        self.bytes_out = 0

    def record(self, seconds: float, bytes_in: int, bytes_out: int, count: int = 1) -> None:
        """`count` requests took this long each, and had these bytes between them."""
        self.latencies[bisect_left(LATENCY_BOUNDS_SECONDS, seconds)] += count
        self.seconds += seconds * count
        self.bytes_in += bytes_in
        self.bytes_out += bytes_out
