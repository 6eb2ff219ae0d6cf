"""What `Broker` and `Cluster` share: `with`, reading records, and waiting."""

import asyncio
import sys
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from cordwood import _waiting as waiting
from cordwood._types import Duration, Record

WAIT_SECONDS = 30


class Base(ABC):
    @abstractmethod
    def start(self) -> Self: ...

    @abstractmethod
    def stop(self) -> None: ...

    @property
    @abstractmethod
    def _api(self) -> waiting.Source: ...

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        starting = asyncio.ensure_future(asyncio.to_thread(self.start))
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:
            await asyncio.wait([starting])  # a thread cannot be cancelled
            if not starting.exception():
                self.stop()
            raise

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.stop)

    def records(self, topic: str, *, partition: int | None = None) -> list[Record]:
        """What a `read_committed` consumer would read now, by partition and then by offset."""
        return list(waiting.read_topic(self._api, topic, partition))

    def wait_until_stable(
        self, group: str, *, members: int | None = None, timeout: Duration = WAIT_SECONDS
    ) -> None:
        """Waits until the group's rebalance is over, with exactly `members` if that is given.

        Like every wait, it raises `TimeoutError` with what is missing.
        """
        waiting.wait(waiting.is_stable(self._api, group, members), timeout)

    def wait_until_caught_up(
        self, group: str, *, topic: str | None = None, timeout: Duration = WAIT_SECONDS
    ) -> None:
        """Waits until the group has finished every record of its topics, or of `topic`."""
        waiting.wait(waiting.has_caught_up(self._api, group, topic), timeout)

    def wait_for_records(
        self, topic: str, count: int = 1, *, timeout: Duration = WAIT_SECONDS
    ) -> list[Record]:
        """Waits until the topic exists and holds at least `count` records, and returns them all."""
        waiting.wait(waiting.has_records(self._api, topic, count), timeout)
        return self.records(topic)

    async def wait_until_stable_async(
        self, group: str, *, members: int | None = None, timeout: Duration = WAIT_SECONDS
    ) -> None:
        """`wait_until_stable`, while clients on the event loop go on running."""
        await waiting.wait_async(waiting.is_stable(self._api, group, members), timeout)

    async def wait_until_caught_up_async(
        self, group: str, *, topic: str | None = None, timeout: Duration = WAIT_SECONDS
    ) -> None:
        """`wait_until_caught_up`, while clients on the event loop go on running."""
        await waiting.wait_async(waiting.has_caught_up(self._api, group, topic), timeout)

    async def wait_for_records_async(
        self, topic: str, count: int = 1, *, timeout: Duration = WAIT_SECONDS
    ) -> list[Record]:
        """`wait_for_records`, while clients on the event loop go on running."""
        await waiting.wait_async(waiting.has_records(self._api, topic, count), timeout)
        return self.records(topic)


def warn_of_unknown_keys(nearest_by_key: dict[str, str]) -> None:
    """The warning points at the first line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        level, frame = level + 1, frame.f_back
    for key, nearest in nearest_by_key.items():
        message = f"cordwood has no setting {key!r}, and ignores it. The nearest is {nearest!r}."
        warnings.warn(message, stacklevel=level)
