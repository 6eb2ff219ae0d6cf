"""Wall time, and the one place where a record's time meets it."""

import time


class Clock:
    """The time that retention, compaction and expiry go by. Tests can move it forward."""

    def __init__(self) -> None:
        self.moved_ms = 0

    def real_ms(self) -> int:
        """The time that clients stamp on their records. It is never moved."""
        return time.time_ns() // 1_000_000

    def now_ms(self) -> int:
        return self.real_ms() + self.moved_ms

    def advance(self, ms: int) -> None:
        self.moved_ms += ms


class Timeline:
    """Places the records of one log on the clock.

    Rolling, retention, compaction and producer expiry never compare a raw timestamp with the
    clock. They all ask here, so that they agree on how old a record is.
    """

    __slots__ = ("clock",)

    def __init__(self, clock: Clock) -> None:
        self.clock = clock

    def time_of(self, timestamp: int, offset: int) -> int:
        """When the record at `offset` was written, on the scale of `Clock.now_ms`."""
        return timestamp
