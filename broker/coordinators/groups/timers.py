"""Deadlines that are cheap to push back, as every heartbeat does."""

import heapq
from enum import IntEnum, auto


class Timeout(IntEnum):
    # In classic groups:
    CLASSIC_SESSION = auto()
    JOIN_PHASE = auto()
    SYNC_PHASE = auto()
    # In consumer groups, where each of them costs a member its place:
    SESSION = auto()
    REVOCATION = auto()
    MEMBER_JOIN = auto()
    MEMBER_SYNC = auto()
    # In share groups:
    SHARE_SESSION = auto()


Timer = tuple[Timeout, str, str]  # with the group id, and the member id or ""

_SPARE_ENTRIES = 64


class Timers:
    """Every running timer has a heap entry at or before its deadline."""

    def __init__(self) -> None:
        self._deadlines: dict[Timer, int] = {}
        self._heap: list[tuple[int, Timer]] = []

    def __contains__(self, timer: Timer) -> bool:
        return timer in self._deadlines

    def set(self, timer: Timer, deadline: int) -> None:
        previous = self._deadlines.get(timer)
        self._deadlines[timer] = deadline
        if previous is not None and previous <= deadline:
            return
        heapq.heappush(self._heap, (deadline, timer))
        if len(self._heap) > 2 * len(self._deadlines) + _SPARE_ENTRIES:
            self._heap = sorted((due, running) for running, due in self._deadlines.items())

    def cancel(self, timer: Timer) -> None:
        self._deadlines.pop(timer, None)

    def next_deadline(self) -> int | None:
        while self._heap:
            noted, timer = self._heap[0]
            deadline = self._deadlines.get(timer)
            if deadline == noted:
                return deadline
            if deadline is None:
                heapq.heappop(self._heap)
            else:
                heapq.heapreplace(self._heap, (deadline, timer))
        return None

    def pop_due(self, now_ms: int) -> Timer | None:
        deadline = self.next_deadline()
        if deadline is None or deadline > now_ms:
            return None
        _, timer = heapq.heappop(self._heap)
        del self._deadlines[timer]
        return timer
