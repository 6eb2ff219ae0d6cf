"""A share session: the partitions that one member fetches from this broker."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from broker.coordinators.share.machine import ShareKey

OPENING_EPOCH, CLOSING_EPOCH = 0, -1
_MAX_EPOCH = 2**31 - 1


@dataclass(eq=False, slots=True)
class ShareSession:
    group_id: str
    member_id: str
    epoch: int = 1  # of the next request
    keys: dict[ShareKey, None] = field(default_factory=dict)  # those served longest ago first
    news: asyncio.Event = field(default_factory=asyncio.Event)  # for its waiting fetch
    closed: bool = False
    on_end: Callable[[], None] = lambda: None

    def advance(self) -> None:
        self.epoch = self.epoch % _MAX_EPOCH + 1
        self.news.set()
