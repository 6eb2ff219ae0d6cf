"""Wall time, and the one place where a record's time meets it."""

import time
from bisect import bisect_right
from collections.abc import Iterable
from math import floor


class Clock:
    """The time that retention, compaction and expiry go by. Tests can move it forward."""

    def __init__(self) -> None:
        self.moved_ms = 0

    def real_ms(self) -> int:
        """The time that clients stamp on their records. It is never moved."""
        return floor(time.time() * 1000.0)  # cheaper than dividing nanoseconds

    def now_ms(self) -> int:
        return self.real_ms() + self.moved_ms

    def advance(self, ms: int) -> None:
        """Ages every record, even those yet to come, unless their `Timeline` is told."""
        self.moved_ms += ms


class Timeline:
    """Places the records of one log on the clock.

    Rolling, retention, compaction and producer expiry never compare a raw timestamp with the
    clock. They all ask here, so that they agree on how old a record is.

    Clients stamp real time, so a record must age only by the moves made after it was written.
    The earlier ones are therefore added to its timestamp.
    """

    __slots__ = ("clock", "moves")

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.set_moves([(0, clock.moved_ms)] if clock.moved_ms else [])

    def set_moves(self, moves: Iterable[tuple[int, int]]) -> None:
        """Every move of the clock, oldest first: the log's end offset then, and the distance."""
        offsets, totals = [], [0]
        for offset, ms in moves:
            offsets.append(offset)
            totals.append(totals[-1] + ms)
        self.moves = (offsets, totals) if offsets else None  # one value, for threads to read

    def time_of(self, timestamp: int, offset: int) -> int:
        """When the record at `offset` was written, on the scale of `Clock.now_ms`."""
        if self.moves is None:
            return timestamp
        offsets, totals = self.moves
        return timestamp + totals[bisect_right(offsets, offset)]

    def moved_between(self, offset: int, later_offset: int) -> bool:
        return self.time_of(0, offset) != self.time_of(0, later_offset)
