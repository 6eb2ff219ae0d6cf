"""Counts of the requests of one API that a broker has answered."""

from broker.runtime.histogram import SECONDS, Histogram


class ApiTraffic:
    __slots__ = ("bytes_in", "bytes_out", "seconds")

    def __init__(self) -> None:
        self.seconds = Histogram(SECONDS)
        self.bytes_in = 0
        self.bytes_out = 0
