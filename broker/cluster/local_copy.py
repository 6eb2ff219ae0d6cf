"""Keeps a copy of the cluster's metadata in each data directory, to check and restore etcd from."""

import asyncio
import gzip
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog
from msgspec import DecodeError, json

from broker.config.loading import StaticConfig
from broker.metadata import copies
from broker.metadata.copies import COPIES, COPY_FILE, PASSING_TABLES
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.store import Changes, Update
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.workers import Workers
from protocol.errors import KafkaError
from storage.fs.folder import TEMPORARY, File, Folder

log = structlog.get_logger()

PAUSE_SECONDS = 0.5  # between copies, so that a burst of changes shares one


def read_copy(static: StaticConfig, folders: Sequence[Folder]) -> Image | None:
    """The newest that any of the directories has."""
    images = []
    for folder in folders:
        try:
            if (packed := folder.read(COPY_FILE)) is not None:
                rows = json.decode(gzip.decompress(packed), type=dict[str, bytes])
                images.append(Image(static, Update(0, rows), None))
        except (OSError, EOFError, zlib.error, DecodeError) as error:
            file = f"{folder.path}/{COPY_FILE}"
            log.warning("damaged copy of the metadata ignored", file=file, cause=str(error))
    return max(images, key=partial(copies.count_of, node_id=static.settings.node_id), default=None)


def remove_copy(folders: Sequence[Folder]) -> None:
    for folder in folders:
        File(folder, COPY_FILE).unlink()
        folder.sync()


class CopyKeeper:
    def __init__(self, metadata: Metadata, folders: Sequence[Folder], workers: Workers) -> None:
        self._metadata, self._folders, self._workers = metadata, folders, workers
        self._node_id: int = metadata.image.config.settings.node_id
        self._counted: Image | None = None  # the image that etcd's count and the files stand for
        self._written: Image | None = None
        self._saving = asyncio.Lock()
        self._stopped = False
        self._log = RateLimitedLog()

    async def run(self) -> None:
        while True:
            while not _has_news(self._metadata.image, self._counted):
                await self._metadata.next_image()
            with suppress(KafkaError):
                await self.save()
            await asyncio.sleep(PAUSE_SECONDS)

    async def save(self, *, last: bool = False) -> None:
        """Counts a copy in etcd, and then writes it. Raises KafkaError."""
        async with self._saving:
            if self._stopped:
                return
            self._stopped = last
            # First too, in case etcd has just failed for good.
            if self._written and _has_news(self._metadata.image, self._written):
                await self._write()
            if _has_news(self._metadata.image, self._counted):
                await self._metadata.change(self._next_count)
                self._counted = self._metadata.image
                await self._write()

    def _next_count(self, image: Image) -> Changes:
        return COPIES.put(self._node_id, copies.count_of(image, self._node_id) + 1)

    async def _write(self) -> None:
        image = self._written = self._metadata.image
        for folder in self._folders:
            try:
                await self._workers.sync(partial(_write, folder, image))
            except OSError as error:
                self._log.warning("metadata not copied", directory=folder.path, cause=str(error))


def _has_news(image: Image, earlier: Image | None) -> bool:
    return earlier is None or bool(image.changed_tables(earlier) - PASSING_TABLES - {COPIES.name})


def _write(folder: Folder, image: Image) -> None:
    Path(folder.path, COPY_FILE + TEMPORARY).touch(0o600)  # it holds the SCRAM verifiers
    folder.replace(COPY_FILE, gzip.compress(json.encode(copies.lasting_rows(image)), 1))
    folder.sync()
