"""Lets a long piece of work share the loop."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

TURN_SECONDS = 0.002


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a pause for others whenever the work on them has taken a turn.

    Anything may change during a pause, so `items` must be the caller's own.
    """
    turn_ends = monotonic() + TURN_SECONDS
    for item in items:
        yield item
        if monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = monotonic() + TURN_SECONDS
