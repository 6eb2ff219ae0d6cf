"""Measures how long the event loop is held, by how late a timer fires."""

import asyncio
from time import monotonic

from broker.runtime.histogram import Histogram

TICK_SECONDS = 0.02
BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0)


class Stalls:
    """It starts when it is first read, so that a broker that nobody watches can sleep."""

    def __init__(self) -> None:
        self._seconds = Histogram(BOUNDS)
        self._due: float | None = None

    def read(self) -> Histogram:
        if self._due is None:
            self._tick()
        return self._seconds

    def _tick(self) -> None:
        now = monotonic()
        if self._due is not None:
            self._seconds.add(max(now - self._due, 0))
        self._due = now + TICK_SECONDS
        asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
