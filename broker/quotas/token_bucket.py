"""Token buckets: use is free up to a burst, and must then keep to a rate."""

import math
from collections.abc import Hashable

FIRST_SWEEP = 1024  # buckets


def burst_seconds(windows: int, window_seconds: int) -> int:
    """How many seconds' worth Kafka lets through at once, when it measures over such windows."""
    return max(windows - 1, 1) * window_seconds


class Bucket:
    """Use is counted after the fact, so a bucket can be in debt. Times are in seconds."""

    __slots__ = ("_filled_at", "burst", "rate", "tokens")

    def __init__(self) -> None:
        self.rate, self.burst, self.tokens, self._filled_at = 0.0, 0.0, math.inf, 0.0

    def fill(self, rate: float, seconds: float, now: float) -> None:
        """Call it before each use. The burst is that many seconds' worth."""
        self.rate, self.burst = rate, rate * seconds
        self.tokens, self._filled_at = min(self._tokens_at(now), self.burst), now

    def take(self, amount: float) -> None:
        self.tokens -= amount

    def take_up_to_a_burst_of_debt(self, amount: float) -> None:
        """For use that waiting does not always stop, whose debt would otherwise grow for ever."""
        self.tokens = min(self.tokens, max(self.tokens - amount, -self.burst))

    def delay(self) -> float:
        """How long until the debt is paid."""
        return -self.tokens / self.rate if self.tokens < 0 else 0.0

    def is_full(self, now: float) -> bool:
        return self._tokens_at(now) >= self.burst

    def _tokens_at(self, now: float) -> float:
        return self.tokens + (now - self._filled_at) * self.rate


class Buckets:
    """One for each name. Clients choose the names, so those that are as good as new are dropped."""

    def __init__(self) -> None:
        self._by_name: dict[Hashable, Bucket] = {}
        self._sweep_at = FIRST_SWEEP

    def __len__(self) -> int:
        return len(self._by_name)

    def filled(self, name: Hashable, rate: float, seconds: float, now: float) -> Bucket:
        if (bucket := self._by_name.get(name)) is None:
            if len(self._by_name) >= self._sweep_at:
                self._by_name = {n: b for n, b in self._by_name.items() if not b.is_full(now)}
                self._sweep_at = max(FIRST_SWEEP, 2 * len(self._by_name))
            bucket = self._by_name[name] = Bucket()
        bucket.fill(rate, seconds, now)
        return bucket
