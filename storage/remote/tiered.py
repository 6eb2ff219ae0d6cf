"""A closed segment whose batches are only in the bucket.

It keeps its place in the log, so retention, the cleaner and lookups treat it like any other. On the
disk it has its `.txnindex`, and a `.remote` file that lists its pieces. Its other indexes follow
from those. Reading it blocks, except through `read_cached`.
"""

import copy as copying
import errno
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import islice, takewhile
from weakref import WeakKeyDictionary

from protocol.records.batch import HEADER_SIZE, BatchHeader, crc32c, read_header
from storage.fs.files import FileRange, InMemory, OpenFile
from storage.fs.folder import File, Folder, OpenFiles
from storage.remote.cache import PieceCache
from storage.remote.errors import BucketError
from storage.remote.pieces import Piece, SegmentCopy, format_copy, parse_copy
from storage.segment.index import Index
from storage.segment.seek import remember
from storage.segment.segment import REMOTE, TXN_INDEX, Download, Job, Segment, file_name

AHEAD_PIECES, AHEAD_BYTES = 32, 8 << 20
SEQUENTIAL_BYTES = 64 << 10  # a thread that reads this much is taken to go on

CACHES: WeakKeyDictionary[OpenFiles, PieceCache] = WeakKeyDictionary()  # a broker has one of each


class TieredFile(File):
    """The `.remote` file, which reads as the batches that it stands for."""

    __slots__ = ("copy",)

    def __init__(self, folder: Folder, copy: SegmentCopy) -> None:
        super().__init__(folder, file_name(copy.base_offset, REMOTE))
        self.copy = copy

    def save(self, copy: SegmentCopy) -> None:
        """With the same batches, which may be in other packs. Blocks."""
        self.folder.replace(self.name, format_copy(copy))
        self.folder.sync()
        self.copy = copy

    def open(self) -> "_Reader":
        return _Reader(self)

    def modified_ms(self) -> int:
        return self.copy.modified_ms

    def sync(self) -> None:
        """It is synced when it is saved."""

    def request(self, slot: int, *, goes_on: bool) -> tuple[Piece, Future[bytes]]:
        if (cache := CACHES.get(self.folder.open_files)) is None:
            raise BucketError(f"{self.path} is in a bucket, and cordwood.bucket.url is not set")
        piece = self.copy.piece(slot)
        wanted = cache.get(piece)
        if goes_on:
            later = islice(self.copy.pieces(slot + 1), AHEAD_PIECES)
            cache.read_ahead(takewhile(lambda each: each.start < piece.end + AHEAD_BYTES, later))
        return piece, wanted


class _Reader(InMemory):
    __slots__ = ("_file",)

    def __init__(self, file: TieredFile) -> None:
        super().__init__(b"", 0)
        self._file = file

    def read(self, position: int, size: int) -> bytes:
        copy, parts = self._file.copy, []
        for slot in range(copy.slot_at(position), copy.count):
            piece, data = self._file.request(slot, goes_on=size >= SEQUENTIAL_BYTES)
            start = position - piece.start
            parts.append(data.result()[max(start, 0) : start + size])
            if position + size <= piece.end:
                break
        return b"".join(parts)

    def size(self) -> int:
        return self._file.copy.size


class TieredSegment(Segment):
    __slots__ = ()
    file: TieredFile

    is_tiered = True

    def __init__(self, folder: Folder, copy: SegmentCopy) -> None:
        """Touches no file."""
        super().__init__(folder, copy.base_offset)
        self.file = TieredFile(folder, copy)
        self.size, self.next_offset = copy.size, copy.next_offset
        self.first_timestamp = copy.first_timestamp
        self.txn_index.count = len(copy.aborts) // self.txn_index.layout.size
        self.aborts_crc = crc32c(copy.aborts)
        for piece in copy.pieces():
            if piece.start:
                self.offset_index.append(piece.first_batch_offset - self.base_offset, piece.start)
            if piece.max_timestamp > self.max_timestamp:
                self.max_timestamp = piece.max_timestamp
                self.max_timestamp_offset = piece.max_timestamp_offset
                self.index_max_timestamp()

    @classmethod
    def load(cls, folder: Folder, base_offset: int) -> "TieredSegment":
        """Blocks, but not on the bucket."""
        name = file_name(base_offset, REMOTE)
        try:
            segment = cls(folder, parse_copy(folder.read(name) or b"", base_offset))
        except ValueError as error:
            raise OSError(errno.EIO, f"it is damaged: {error}", f"{folder.path}/{name}") from None
        segment.save_aborts()
        return segment

    def retire(self, local: Segment) -> list[File]:
        """Renames the files that it has no need of to `*.deleted`. Blocks."""
        files = [file for file in local.files() if file is not self.txn_index.file]
        for file in files:
            file.mark_deleted()
            file.close()
        return files

    def save_aborts(self) -> None:
        folder, name, aborts = self.file.folder, self.txn_index.file.name, self.file.copy.aborts
        if (folder.read(name) or b"") != aborts:
            folder.replace(name, aborts)

    @property
    def indexes(self) -> tuple[Index, ...]:
        return (self.txn_index,)

    def snapshot(self) -> Segment:
        frozen = copying.copy(self)
        frozen.known_positions = {}
        return frozen

    def headers(self, position: int, end: int) -> Iterator[tuple[int, BatchHeader]]:
        """Asks for no piece beyond `end`."""
        while position < end:
            piece, future = self.file.request(self.file.copy.slot_at(position), goes_on=False)
            yield from _headers(
                InMemory(future.result(), piece.start), position, min(end, piece.end)
            )
            position = piece.end

    def timestamps_from(self, offset: int) -> Iterator[tuple[int, int]]:
        copy = self.file.copy
        return ((p.next_offset - 1, p.max_timestamp) for p in copy.pieces(copy.slot_of(offset)))

    def read_cached(
        self,
        offset: int,
        max_bytes: int,
        bound: int,
        at_least_one: bool,
        verbatim: bool,
        jobs: list[Job] | None,
    ) -> tuple[FileRange | None, bool]:
        copy, found = self.file.copy, None
        for slot in range(copy.slot_of(offset), copy.count):
            piece, future = self.file.request(slot, goes_on=True)
            if jobs is not None and not future.done():
                jobs.append(Download(future))
                return None, True
            data = InMemory(future.result(), piece.start)
            first, header = self._first_wanted(piece, data, offset, bound, verbatim)
            if header is None:
                break
            found = FileRange(data, first, piece.end - first, offset, piece.next_offset)
            found.first_offset = max(offset, header.base_offset)
            if header.size > max_bytes and not at_least_one:
                return None, True
            self._limit(found, max(max_bytes, header.size), bound)
            if verbatim or header.record_count:
                return found, True
            if piece.next_offset >= bound:
                break
        return found, False

    def _first_wanted(
        self, piece: Piece, data: InMemory, offset: int, bound: int, verbatim: bool
    ) -> tuple[int, BatchHeader | None]:
        """Failing a batch with records, the last one that compaction has emptied."""
        start = self.known_positions.get(offset, 0)
        found: tuple[int, BatchHeader | None] = 0, None
        for position, header in _headers(data, max(start, piece.start), piece.end):
            if header.last_offset >= bound:
                break
            if header.last_offset >= offset:
                found = position, header
                if verbatim or header.record_count:
                    break
        return found

    def _limit(self, found: FileRange, max_bytes: int, bound: int) -> None:
        if found.size > max_bytes or found.next_offset > bound:
            for position, header in _headers(
                found.file, found.position, found.position + found.size
            ):
                size = position - found.position
                if size + header.size > max_bytes or header.last_offset >= bound:
                    found.size, found.next_offset = size, header.base_offset
                    remember(self, header.base_offset, position)
                    return


def _headers(file: OpenFile, position: int, end: int) -> Iterator[tuple[int, BatchHeader]]:
    while position < end:
        yield position, (header := read_header(file.read(position, HEADER_SIZE)))
        position += header.size


def files_of_copy(copy: SegmentCopy) -> dict[str, bytes]:
    """What a tiered segment has on the disk, by suffix."""
    return {REMOTE: format_copy(copy)} | ({TXN_INDEX: copy.aborts} if copy.aborts else {})
