"""Waiting on conditions. A deadline only bounds a failure, so it is generous."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

DEADLINE = 90.0  # seconds


def wait_until(condition: Callable[[], T], what: str = "", *, timeout: float = DEADLINE) -> T:
    """Poll `condition` until its result is true, and return that result."""
    pauses = _pauses(what or condition.__qualname__, timeout)
    while not (result := condition()):
        time.sleep(next(pauses))
    return result


async def eventually(condition: Callable[[], T], what: str = "", *, timeout: float = DEADLINE) -> T:
    """`wait_until` for async tests: the event loop runs between polls."""
    pauses = _pauses(what or condition.__qualname__, timeout)
    while not (result := condition()):
        await asyncio.sleep(next(pauses))
    return result


def _pauses(what: str, timeout: float) -> Iterator[float]:
    deadline = time.monotonic() + timeout
    pause = 0.002
    while time.monotonic() < deadline:
        yield pause
        pause = min(pause * 1.5, 0.05)
    raise TimeoutError(f"waited {timeout:g} s for {what}")
