"""Keeps the current image, and takes changes to it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from broker.config.loading import StaticConfig
from broker.metadata.image import Image
from broker.metadata.store import Changes, Store, StoreUnavailable, Update
from broker.runtime.rate_limited_log import RateLimitedLog
from protocol.errors import ErrorCode, KafkaError

CLUSTER_PATIENCE_SECONDS = 20


class Metadata:
    def __init__(self, static: StaticConfig, store: Store, everything: Update) -> None:
        self.image = Image(static, everything, None)
        # Awaited before an image is published, so that what it announces is ready for use.
        self.preparers: list[Callable[[Image], Awaitable[None]]] = []
        # Called with the old image and the new, in the same turn as the publication.
        self.listeners: list[Callable[[Image, Image], None]] = []
        self._static = static
        self._store = store
        self._log = RateLimitedLog()
        self._publishing = asyncio.Lock()
        self._deciding = asyncio.Lock()
        self._published = asyncio.Event()

    async def subscribe(
        self, prepare: Callable[[Image], Awaitable[None]], listener: Callable[[Image, Image], None]
    ) -> None:
        """Add a preparer and a listener, and run both for the current image."""
        async with self._publishing:
            await prepare(self.image)
            listener(self.image, self.image)
            self.preparers.append(prepare)
            self.listeners.append(listener)

    async def follow(self) -> None:
        """Publish an image for each write to the store. Runs until cancelled."""
        async for update in self._store.watch(self.image.revision):
            async with self._publishing:
                image = Image(self._static, update, self.image)
                for prepare in self.preparers:
                    await prepare(image)
                previous, self.image = self.image, image
                for listener in self.listeners:
                    listener(previous, image)
            self._published.set()
            self._published = asyncio.Event()

    async def change(self, decide: Callable[[Image], Changes], reading: Iterable[str] = ()) -> None:
        """Write what `decide` returns for the newest image, and wait until it has taken effect.

        It decides again if one of those keys, or one in `reading`, has changed in the meantime.
        """
        # In a task of its own, which a timeout needs and a request's handler may not have.
        changing = asyncio.create_task(self._change(decide, reading))
        try:
            await changing
        except (StoreUnavailable, TimeoutError) as error:
            self._log.warning("metadata could not be written", cause=str(error) or "timed out")
            code, message = ErrorCode.REQUEST_TIMED_OUT, "The metadata could not be written"
            if isinstance(error, StoreUnavailable):
                code, message = error.code, message + (f": {error.reason}" if error.reason else "")
            raise KafkaError(code, f"{message}.") from error

    async def _change(self, decide: Callable[[Image], Changes], reading: Iterable[str]) -> None:
        patience = CLUSTER_PATIENCE_SECONDS if self.image.clustered else None
        async with asyncio.timeout(patience), self._deciding:
            while True:
                image = self.image
                decided = decide(image)
                changes = {key: new for key, new in decided.items() if new != image.stored(key)}
                if not changes:
                    return
                expected = {key: image.stored(key) for key in (*decided, *reading)}
                revision = await self._store.write(changes, expected)
                while self.image.revision < (revision or image.revision + 1):
                    await self.next_image()
                if revision is not None:
                    return

    async def next_image(self) -> None:
        await self._published.wait()
