"""Keeps the current image, and takes changes to it."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from broker.config.loading import StaticConfig
from broker.metadata.image import Image
from broker.metadata.store import Changes, Store, StoreUnavailable, Update
from protocol.errors import ErrorCode, KafkaError

log = structlog.get_logger()


class Metadata:
    def __init__(self, static: StaticConfig, store: Store, everything: Update) -> None:
        self.image = Image(static, everything, None)
        # Awaited before an image is published, so that what it announces is ready for use.
        self.preparers: list[Callable[[Image], Awaitable[None]]] = []
        # Called with the old image and the new, in the same turn as the publication.
        self.listeners: list[Callable[[Image, Image], None]] = []
        self._static = static
        self._store = store
        self._deciding = asyncio.Lock()
        self._published = asyncio.Event()

    async def follow(self) -> None:
        """Publish an image for each write to the store. Runs until cancelled."""
        async for update in self._store.watch(self.image.revision):
            image = Image(self._static, update, self.image)
            for prepare in self.preparers:
                await prepare(image)
            previous, self.image = self.image, image
            for listener in self.listeners:
                listener(previous, image)
            self._published.set()
            self._published = asyncio.Event()

    async def change(self, decide: Callable[[Image], Changes]) -> None:
        """Write what `decide` returns for the newest image, and wait until it has taken effect."""
        async with self._deciding:
            while changes := decide(image := self.image):
                try:
                    revision = await self._store.write(
                        changes, {k: image.stored(k) for k in changes}
                    )
                except StoreUnavailable as error:
                    log.error("metadata could not be written", cause=str(error))
                    raise KafkaError(
                        ErrorCode.KAFKA_STORAGE_ERROR, "The metadata could not be written."
                    ) from error
                while self.image.revision < (revision or image.revision + 1):
                    await self._published.wait()
                if revision is not None:
                    return
