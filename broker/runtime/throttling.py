"""Counts of how often each quota has held something back, and for how long."""

from collections import defaultdict


class Throttling:
    def __init__(self) -> None:
        self.times = defaultdict[str, int](int)  # by the quota's key
        self.seconds = defaultdict[str, float](float)

    def add(self, key: str, seconds: float | None = None) -> None:
        self.times[key] += 1
        if seconds is not None:
            self.seconds[key] += seconds
