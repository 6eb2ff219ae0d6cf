"""A cap on the bytes that all connections together keep in memory."""

import asyncio
from itertools import starmap
from typing import NamedTuple, Protocol

# How long a connection may sit on memory, making no progress, while others need it.
PATIENCE_SECONDS = 1.0


class Holder(Protocol):
    def proceed(self) -> None:
        """There may be room now."""

    def evict(self, reason: str) -> None:
        """Close at once and give everything back."""


class _Holding(NamedTuple):
    size: int
    since: float


class _Unanswered:
    """A request that waits. What was made of it stays in memory even if its connection goes."""

    def __init__(self, connection: Holder) -> None:
        self._connection: Holder | None = connection

    @property
    def orphaned(self) -> bool:
        return self._connection is None

    def proceed(self) -> None:
        """It never asks for more."""

    def evict(self, reason: str) -> None:
        if connection := self._connection:
            self._connection = None
            connection.evict(reason)


class Budget:
    """Back-pressure first; then the connections that have been stuck longest are closed."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.limit = 0
        self.exhausted = False  # as of the last change in what is held
        self._used = 0
        self._holdings: dict[Holder, _Holding] = {}  # the longest stuck first
        self._waiting: dict[Holder, int] = {}
        self._relief: asyncio.TimerHandle | None = None

    def grants(self, holder: Holder, size: int) -> bool:
        """Whether the holder may allocate this much. If not, it is told when to ask again."""
        if self._fits(holder, size):
            return True
        self._waiting[holder] = size
        self._plan_relief()
        return False

    def record(self, holder: Holder, size: int, *, progressed: bool) -> None:
        """Note all that the holder keeps now."""
        before = self._holdings.get(holder, _Holding(0, 0))
        if progressed or not size:
            self._holdings.pop(holder, None)
        if size:
            since = self._loop.time() if progressed or not before.size else before.since
            self._holdings[holder] = _Holding(size, since)
        self._used += size - before.size
        self.exhausted = self._used > self.limit
        if size < before.size:
            self._wake_waiters()
        elif self.exhausted:
            self._plan_relief()

    def charge(self, size: int, connection: Holder) -> Holder:
        """For a request that waits. `forget` what this returns once it is answered."""
        self.record(request := _Unanswered(connection), size, progressed=True)
        return request

    def forget(self, holder: Holder) -> None:
        self._waiting.pop(holder, None)
        self.record(holder, 0, progressed=True)

    def _fits(self, holder: Holder, size: int) -> bool:
        return self._excess(holder, size) <= 0

    def _excess(self, holder: Holder, size: int) -> int:
        others = self._used - self._holdings.get(holder, _Holding(0, 0)).size
        # A frame larger than the whole budget is let in alone.
        return min(others + size - self.limit, others)

    def _shortage(self) -> int:
        """How much has to be freed for the limit to hold, and for any one waiter to fit."""
        return max([self._used - self.limit, *starmap(self._excess, self._waiting.items())])

    def _wake_waiters(self) -> None:
        for holder in [each for each, size in self._waiting.items() if self._fits(each, size)]:
            del self._waiting[holder]
            self._loop.call_soon(holder.proceed)

    def _plan_relief(self) -> None:
        if self._relief is None:
            self._relief = self._loop.call_later(PATIENCE_SECONDS / 4, self._relieve)

    def _relieve(self) -> None:
        self._relief = None
        stuck_before = self._loop.time() - PATIENCE_SECONDS
        # A request's memory comes back only on a later turn of the loop, so count it ahead.
        shortage = self._shortage()
        # Those who wait for room are not at fault, so they go last.
        for holder in sorted(self._holdings, key=self._waiting.__contains__):
            if shortage <= 0 or not (self._waiting or self.exhausted):
                break
            size, since = self._holdings[holder]
            if since >= stuck_before or (isinstance(holder, _Unanswered) and holder.orphaned):
                continue
            holder.evict("it held memory without progress when queued.max.request.bytes ran out")
            shortage -= size
            if not isinstance(holder, _Unanswered):
                self.forget(holder)
        if self._waiting or self.exhausted:
            self._plan_relief()
