"""How fast the cleaner's threads go, and how they are told to stop."""

import math
import time
from collections.abc import Callable
from threading import Event, Lock

_BURST_SECONDS = 0.1  # how much unused allowance is remembered
_NAP_SECONDS = 0.05


class Interrupted(Exception):
    """The job's log, or the broker, no longer wants it."""


class Pace:
    """One allowance of bytes a second, for all reads and writes of all threads."""

    def __init__(self, bytes_per_second: float = math.inf) -> None:
        self.bytes_per_second = bytes_per_second  # may change at any time
        self.stopping = Event()
        self._owed_bytes = 0.0
        self._settled_at = time.monotonic()
        self._lock = Lock()

    def spend(self, size: int, is_wanted: Callable[[], bool] = lambda: True) -> None:
        """Rests for as long as `size` bytes call for. Raises Interrupted if the work must end."""
        while is_wanted() and not self.stopping.is_set():
            if (seconds := self._seconds_owed(size)) <= 0:
                return
            self.stopping.wait(min(seconds, _NAP_SECONDS))
            size = 0
        raise Interrupted

    def _seconds_owed(self, size: int) -> float:
        rate = self.bytes_per_second
        with self._lock:
            now = time.monotonic()
            elapsed, self._settled_at = now - self._settled_at, now
            if not 0 < rate < 2**63:
                self._owed_bytes = 0.0
                return 0.0
            # An idle spell saves nothing up, or each round would start above the limit.
            most_saved = _BURST_SECONDS * rate if elapsed < _BURST_SECONDS else 0
            self._owed_bytes = max(self._owed_bytes - elapsed * rate, -most_saved) + size
            return self._owed_bytes / rate
