"""A copy of a running broker as it was at one instant: a data directory, in a tar stream.

The instant is one turn of the loop. What is taken then stays readable whatever retention and the
cleaner do afterwards, so nothing has to pause while the bytes are copied.
"""

import errno
import tarfile
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from broker.cleanup.removals import Hold, Removals
from broker.metadata.brokers import BrokerIdentity
from broker.metadata.image import Image
from broker.metadata.sqlite import FILE_NAME, SqliteStore
from broker.metadata.store import Changes
from broker.replicas.manager import Partitions
from broker.replicas.partition import Partition
from protocol.errors import ErrorCode, KafkaError
from storage.directory.checkpoints import checkpoint_files
from storage.directory.inventory import offsets_of
from storage.directory.layout import META_FILE, format_identity
from storage.fs.files import UnsyncedFiles
from storage.log.checksummed import format_checksummed
from storage.log.epochs import EPOCHS_FILE, format_epochs
from storage.log.losses import LOSSES_FILE
from storage.log.manifest import MANIFEST_FILE, Listing
from storage.log.snapshots import format_snapshot
from storage.log.topic_id import METADATA_FILE, format_topic_id
from storage.segment.checking import sound_chunks
from storage.segment.index import Index
from storage.segment.segment import (
    INDEX,
    LOG,
    SNAPSHOT,
    TIME_INDEX,
    TXN_INDEX,
    DamagedSegment,
    Segment,
    file_name,
)

CHUNK_BYTES = 1 << 20


class Member(NamedTuple):
    """A file of the copy. Its chunks may be read only when they are asked for."""

    name: str
    size: int
    chunks: Iterable[bytes]
    modified_ms: int


class Backup:
    def __init__(
        self,
        identity: BrokerIdentity,
        image: Image,
        replicas: Partitions,
        removals: Removals,
        now_ms: int,
    ) -> None:
        """Takes the instant, and keeps its segments until `close`. Raises KafkaError."""
        if image.clustered:
            raise KafkaError(
                ErrorCode.INVALID_REQUEST,
                "No broker of a cluster holds a consistent copy of it. To back up a cluster, set "
                "cordwood.bucket.url.",
            )
        partitions = _every_partition(image, replicas)
        self._now_ms = now_ms
        self._metadata: Changes = {key: image.stored(key) for key in image.stored_keys()}
        self._segments = deque((p.name, each) for p in partitions for each in p.log.snapshot())
        self._small_files = {META_FILE: format_identity(identity.cluster_id, identity.node_id)}
        offsets = {each.key: offsets_of(each.log) for each in partitions}
        self._small_files |= checkpoint_files(identity.cluster_id, identity.node_id, offsets)
        for partition in partitions:
            self._small_files |= _partition_state(partition)
        self._is_closed = False
        self._removals = removals
        self._hold = self._removals.hold = Hold((s.file for _, s in self._segments), self.close)

    def close(self) -> None:
        """Lets go of what has not been copied. The archive then fails."""
        self._is_closed = True
        self._segments.clear()
        self._hold.files.clear()
        self._removals.hold = None

    async def archive(self) -> Iterator[bytes]:
        """Advance the result on a thread. Both raise OSError.

        The metadata comes last, so that no broker starts from a copy that was cut short.
        """
        database = await _database_of(self._metadata)
        return _gathered(_tar(self._members(database)))

    def _members(self, database: bytes) -> Iterator[Member]:
        for name, content in self._small_files.items():
            yield Member(name, len(content), [content], self._now_ms)
        while taken := self._next_segment():
            yield from _segment_files(*taken)
            self._hold.files.discard(taken[1].file)
        if self._is_closed:
            cause = "an erase, or a cleaner short of room, removed too many of its segments"
            raise OSError(errno.EMFILE, cause)
        yield Member(FILE_NAME, len(database), [database], self._now_ms)

    def _next_segment(self) -> tuple[str, Segment] | None:
        """Lets go of each, so that a deleted one frees its space."""
        try:
            return self._segments.popleft()
        except IndexError:  # `close` may empty it at any moment, so looking first is no use
            return None


def _every_partition(image: Image, replicas: Partitions) -> list[Partition]:
    partitions = []
    for topic in image.topics.values():
        for index in range(len(topic.partitions)):
            partition = replicas.get(topic.name, index)
            if partition is None or not partition.online or partition.topic_id != topic.id:
                message = f"Partition {topic.name}-{index} is offline, or is being deleted."
                raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message)
            partitions.append(partition)
    return partitions


def _partition_state(partition: Partition) -> dict[str, bytes]:
    log = partition.log
    files = {
        METADATA_FILE: format_topic_id(partition.topic_id),
        EPOCHS_FILE: format_epochs(log.epochs.entries),
    }
    if log.end_offset:
        files[file_name(log.end_offset, SNAPSHOT)] = format_snapshot(log.producers)
        files[MANIFEST_FILE] = format_checksummed(Listing.of(log.segments, log.epochs.entries))
    if log.losses:
        files[LOSSES_FILE] = format_checksummed(log.losses)
    return {f"{partition.name}/{name}": content for name, content in files.items()}


def _segment_files(folder: str, segment: Segment) -> Iterator[Member]:
    # Retention goes by this time where records have none.
    stem, modified_ms = f"{folder}/{file_name(segment.base_offset, '')}", segment.file.modified_ms()
    if segment.is_tiered:  # its batches stay in the bucket
        yield from _tiered_files(stem, segment)
        return
    yield Member(stem + LOG, segment.size, _batches(segment), modified_ms)
    for suffix, index in zip((INDEX, TIME_INDEX, TXN_INDEX), segment.indexes, strict=True):
        if index.count or suffix != TXN_INDEX:
            yield Member(stem + suffix, index.size, [_entries(index)], modified_ms)


def _tiered_files(stem: str, segment: Segment) -> Iterator[Member]:
    from storage.remote.tiered import TieredFile, files_of_copy

    if isinstance(file := segment.file, TieredFile):
        for suffix, content in files_of_copy(file.copy).items():
            yield Member(stem + suffix, len(content), [content], file.modified_ms())


def _batches(segment: Segment) -> Iterator[bytes]:
    try:
        yield from map(bytes, sound_chunks(segment, 0, segment.size, CHUNK_BYTES))
    except DamagedSegment as error:
        raise OSError(errno.EIO, error.message) from error


def _entries(index: Index) -> bytes:
    return b"".join(index.layout.pack(*entry) for entry in index.entries())


async def _database_of(rows: Changes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="cordwood-") as folder:
        store = SqliteStore(path := Path(folder, FILE_NAME), UnsyncedFiles())
        try:
            await store.write(rows, {})
        finally:
            await store.close()
        return path.read_bytes()


def _tar(members: Iterable[Member]) -> Iterator[bytes]:
    for member in members:
        header = tarfile.TarInfo(member.name)
        header.size, header.mtime, header.mode = member.size, member.modified_ms // 1000, 0o600
        yield header.tobuf()
        yield from member.chunks
        yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _gathered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Thousands of small files would otherwise each take several trips to a thread."""
    chunk, size = [], 0
    for piece in pieces:
        chunk.append(piece)
        if (size := size + len(piece)) >= CHUNK_BYTES:
            yield b"".join(chunk)
            chunk, size = [], 0
    if size:
        yield b"".join(chunk)
