"""Refuses a request that names one thing many times, whose answer could run to gigabytes."""

from collections import Counter
from collections.abc import Hashable, Iterable

from broker.network.frame_handler import Hangup

MAX_MENTIONS = 10


def limit_repeats(things: Iterable[Hashable]) -> None:
    if max(Counter(things).values(), default=0) > MAX_MENTIONS:
        raise Hangup(f"its request asks about the same thing more than {MAX_MENTIONS} times")
