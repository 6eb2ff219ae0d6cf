"""Those who wait for a partition to change, or to get as far as an offset."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from protocol.errors import KafkaError

Done = Callable[[KafkaError | None], None]


class Watcher(Protocol):
    def notice(self) -> None:
        """The partition has changed. To hear of the next change, watch it again."""


class Watchers(set[Watcher]):
    __slots__ = ()

    def notify(self) -> None:
        while self:
            self.pop().notice()


class Purgatory(list[tuple[int, Done]]):
    """Offsets and whom to tell, in order of arrival. That is the order of the offsets too, except
    for a duplicate's, which then waits a little longer than it has to. Those who are told may not
    call the partition in that turn.
    """

    __slots__ = ()

    def complete(self, offset: int) -> None:
        count = 0
        for awaited, done in self:
            if awaited > offset:
                break
            done(None)
            count += 1
        del self[:count]

    def fail(self, error: KafkaError) -> None:
        for _, done in self:
            done(error)
        self.clear()

    async def wait(self, offset: int) -> None:
        outcome: asyncio.Future[KafkaError | None] = asyncio.get_running_loop().create_future()
        self.append((offset, lambda error: None if outcome.done() else outcome.set_result(error)))
        if error := await outcome:
            raise KafkaError(error.code, error.message)
