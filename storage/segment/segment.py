"""One segment: a `.log` file of batches and the three indexes that go with it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import ClassVar, NamedTuple

from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import (
    HEADER_SIZE,
    MAGIC,
    NO_TIMESTAMP,
    BatchHeader,
    crc32c,
    read_header,
)
from storage.fs.files import Bytes, FileRange
from storage.fs.folder import File, Folder
from storage.segment.index import ABORT_ENTRY, OFFSET_ENTRY, TIME_ENTRY, Index

LOG, INDEX, TIME_INDEX, TXN_INDEX = ".log", ".index", ".timeindex", ".txnindex"
SNAPSHOT = ".snapshot"
REMOTE = ".remote"  # in place of the `.log` and two of the indexes, if the batches are in a bucket
MAX_RELATIVE_OFFSET = 2**31 - 1

_INDEX_BUFFER_BYTES = 512
_SCAN_BYTES = 4096 + HEADER_SIZE


def file_name(offset: int, suffix: str) -> str:
    return f"{offset:020d}{suffix}"


def parse_file_name(name: str) -> tuple[int, str] | None:
    """The offset, and everything from the first dot. None for any other kind of name."""
    digits, suffix = name[:20], name[20:]
    if digits.isascii() and digits.isdigit() and suffix.startswith("."):
        return int(digits), suffix
    return None


class AbortedTransaction(NamedTuple):
    producer_id: int
    first_offset: int
    marker_offset: int
    stable_offset: int  # every transaction that began below it had ended by the marker


Job = Callable[[], object]  # what a thread has to do before the loop can read


class Download:
    """A job that only waits for the bucket, and so needs no thread."""

    def __init__(self, future: Future[bytes]) -> None:
        self.future = future

    def __call__(self) -> object:
        return self.future.result()


class DamagedSegment(KafkaError):
    def __init__(self, file: File, position: int) -> None:
        super().__init__(ErrorCode.CORRUPT_MESSAGE, f"{file.path} is damaged at byte {position}")


class Checks:
    """What is known of a segment's soundness. Its snapshots share this, on any thread."""

    __slots__ = ("damaged_at", "epochs", "last_check", "trusted_bytes", "unchecked", "withdrawn")

    def __init__(self) -> None:
        self.damaged_at: int | None = None  # the log then has to be opened again
        self.trusted_bytes = 0  # how much of the file a start took in without reading it
        self.unchecked = 0  # a bit for each block of that
        self.epochs: Sequence[tuple[int, int]] = ()  # the log's, at that start
        self.last_check = (-1, -1, -1)  # its first and last position, and the next offset there
        self.withdrawn = False  # from the manifest


class Segment:
    __slots__ = (
        "aborts_crc",
        "base_offset",
        "checks",
        "cold_range",
        "file",
        "first_timestamp",
        "index_faults",
        "indexed_position",
        "indexed_timestamp",
        "is_rewritten",
        "known_positions",
        "max_timestamp",
        "max_timestamp_offset",
        "may_have_empty_batches",
        "next_offset",
        "offset_index",
        "size",
        "time_index",
        "txn_index",
    )

    is_tiered: ClassVar[bool] = False  # see storage/remote/tiered.py

    def __init__(self, folder: Folder, base_offset: int, suffix: str = "") -> None:
        """Describes an empty segment, and touches no file."""
        stem = file_name(base_offset, "")
        self.base_offset = base_offset
        self.next_offset = base_offset
        self.size = 0
        self.first_timestamp = NO_TIMESTAMP  # the largest in the first batch
        self.max_timestamp = NO_TIMESTAMP
        self.max_timestamp_offset = base_offset
        self.file = File(folder, stem + LOG + suffix)
        self.offset_index = Index(File(folder, stem + INDEX + suffix), OFFSET_ENTRY)
        self.time_index = Index(File(folder, stem + TIME_INDEX + suffix), TIME_ENTRY)
        self.txn_index = Index(File(folder, stem + TXN_INDEX + suffix), ABORT_ENTRY)
        self.indexed_position = 0
        self.indexed_timestamp = NO_TIMESTAMP
        self.may_have_empty_batches = True
        self.known_positions: dict[int, int] = {}  # where recent reads ended, by offset
        self.cold_range = range(0)  # positions that are presumed not to be in the page cache
        self.index_faults: set[str] = set()  # indexes found wrong; shared with snapshots
        self.is_rewritten = bool(suffix)  # by the cleaner, since the start
        self.checks = Checks()
        self.aborts_crc = 0  # of the entries of `txn_index`

    def create_files(self) -> None:
        """Makes the files, or leaves none. The `.txnindex` waits for its first entry."""
        try:
            for file in (self.file, self.offset_index.file, self.time_index.file):
                file.create()
        except OSError:
            with suppress(OSError):
                self.unlink()
            raise

    @property
    def indexes(self) -> tuple[Index, ...]:
        return self.offset_index, self.time_index, self.txn_index

    def files(self) -> list[File]:
        """Those that exist, the `.log` first."""
        files = (self.file, *(index.file for index in self.indexes))
        return [file for file in files if file.exists()]

    def close(self) -> None:
        """Gives back the descriptors. The files open again when they are next used."""
        for file in (self.file, *(index.file for index in self.indexes)):
            file.close()

    def unlink(self) -> None:
        for file in self.files():
            file.unlink()

    def write(self, batches: Bytes | list[Bytes]) -> None:
        """Puts bytes after the last batch. They count once `track` has been told of them."""
        file = self.file
        handle = file.open()
        try:
            file.folder.files.write(handle, batches, self.size)
        except OSError:
            with suppress(OSError):
                file.truncate(self.size)
            raise

    def track(self, last_offset: int, max_timestamp: int, size: int, interval: int) -> bool:
        """Takes the next batch into account, in memory. True if the index buffer is full."""
        if max_timestamp > self.max_timestamp:
            self.max_timestamp = max_timestamp
            self.max_timestamp_offset = last_offset
        position = self.size
        if not position:
            self.first_timestamp = max_timestamp
        self.size = position + size
        self.next_offset = last_offset + 1
        if position - self.indexed_position <= interval:
            return False
        self.indexed_position = position
        self.offset_index.append(last_offset - self.base_offset, position)
        self.index_max_timestamp()
        return len(self.offset_index.pending) >= _INDEX_BUFFER_BYTES

    def index_max_timestamp(self) -> None:
        """Also the closing entry, from which the next start learns the largest timestamp."""
        if self.max_timestamp > self.indexed_timestamp:
            self.indexed_timestamp = self.max_timestamp
            self.time_index.append(self.max_timestamp, self.max_timestamp_offset - self.base_offset)

    def add_aborted(self, transaction: AbortedTransaction) -> None:
        self.txn_index.append(0, *transaction)
        self.aborts_crc = crc32c(ABORT_ENTRY.pack(0, *transaction), self.aborts_crc)

    def damaged(self, position: int) -> DamagedSegment:
        """Notes damage, for the log's owner to act on. Returns the error to raise."""
        self.checks.damaged_at = position
        return DamagedSegment(self.file, position)

    def aborted_from(self, offset: int) -> Iterator[AbortedTransaction]:
        """The aborts whose markers are in this segment, at `offset` or later."""
        if not self.txn_index.is_whole():
            raise self.damaged(0)
        first_slot = self.txn_index.count_up_to(3, offset - 1)
        return (AbortedTransaction(*entry[1:]) for entry in self.txn_index.entries(first_slot))

    def write_indexes(self) -> None:
        for index in self.indexes:
            index.write_out()

    def try_write_indexes(self) -> None:
        """What cannot be written now stays buffered, and the next flush meets the error."""
        # Looking first is cheaper, and every idle log comes here each time it rests.
        if self.offset_index.pending or self.time_index.pending or self.txn_index.pending:
            with suppress(OSError):
                self.write_indexes()

    def headers(self, position: int, end: int) -> Iterator[tuple[int, BatchHeader]]:
        """Each batch's position and header, from one batch boundary to another."""
        chunk, chunk_start = b"", position
        while position < end:
            if position + HEADER_SIZE > chunk_start + len(chunk):
                chunk, chunk_start = self.file.open().read(position, _SCAN_BYTES), position
                if len(chunk) < HEADER_SIZE:
                    raise self.damaged(position)
            header = read_header(chunk, position - chunk_start)
            size = header.size
            if header.magic != MAGIC or not HEADER_SIZE <= size <= end - position:
                raise self.damaged(position)
            yield position, header
            position += size

    def header_at(self, position: int) -> BatchHeader | None:
        """None if the bytes there cannot be the header of one of this segment's batches."""
        if 0 <= position <= self.size - HEADER_SIZE:
            data = self.file.open().read(position, HEADER_SIZE).ljust(HEADER_SIZE, b"\0")
            header = read_header(data)
            if header.magic == MAGIC and HEADER_SIZE <= header.size <= self.size - position:
                return header
        return None

    def read_cached(
        self,
        offset: int,
        max_bytes: int,
        bound: int,
        at_least_one: bool,
        verbatim: bool,
        jobs: list[Job] | None,
    ) -> tuple[FileRange | None, bool]:
        """A tiered segment's part of `read_range`, and whether that is the answer."""
        raise NotImplementedError

    def timestamps_from(self, offset: int) -> Iterator[tuple[int, int]]:
        """Of a tiered segment: the last offset and greatest timestamp of each piece, unread."""
        raise NotImplementedError

    def snapshot(self) -> "Segment":
        """A copy that another thread can read while this one grows, or is deleted."""
        frozen = copy.copy(self)
        frozen.offset_index, frozen.time_index, frozen.txn_index = (
            index.snapshot() for index in self.indexes
        )
        frozen.known_positions = {}
        return frozen
