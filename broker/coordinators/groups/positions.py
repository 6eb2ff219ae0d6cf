"""A group's lag, and where a reset takes it, for the commands and the HTTP API alike."""

from collections.abc import Collection, Mapping
from typing import TypeVar

K = TypeVar("K")  # a partition


def lag_of(committed: int | None, start: int | None, end: int | None) -> int | None:
    """Without a commit, it is all that the partition holds. None is an unknown offset."""
    position = start if committed is None else committed
    return None if position is None or end is None else max(end - position, 0)


def total_lag(lags: Collection[int | None]) -> int | None:
    """None unless that of every partition is known."""
    known = [each for each in lags if each is not None]
    return sum(known) if known and len(known) == len(lags) else None


def plan_reset(
    wanted: Mapping[K, int], starts: Mapping[K, int], ends: Mapping[K, int]
) -> dict[K, int]:
    """An offset outside the log becomes the log's start or end."""
    return {key: min(max(offset, starts[key]), ends[key]) for key, offset in wanted.items()}
