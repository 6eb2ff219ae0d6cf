"""Reads Kafka's metadata log: the newest snapshot, and then the batches that follow it."""

import mmap
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from broker.kafka_import.errors import ImportRefused, trying_to
from broker.kafka_import.records import (
    AbortTransactionRecord,
    BeginTransactionRecord,
    EndTransactionRecord,
    MetadataRecord,
    Unsupported,
    read_record,
)
from protocol.errors import MalformedMessage
from protocol.records.batch import (
    HEADER_SIZE,
    MAGIC,
    MAGIC_POSITION,
    BatchHeader,
    has_valid_crc,
    read_header,
)
from protocol.records.record import read_records

FOLDER_NAME = "__cluster_metadata-0"

_SNAPSHOT = re.compile(r"[0-9]{20}-[0-9]{10}\.checkpoint")  # named by the offset that follows it
_SEGMENT = re.compile(r"[0-9]{20}\.log")
_SNAPSHOT_FOOTER_KEY = b"\0\0\0\4"

Entry = MetadataRecord | Unsupported


def read_metadata_log(folder: Path) -> Iterator[Entry]:
    """The records that took effect, in order. Raises ImportRefused."""
    with trying_to("read", folder):
        try:
            yield from _committed(filter(None, map(read_record, _values(folder))))
        except (MalformedMessage, ValueError) as error:
            raise ImportRefused(f"Cannot read Kafka's metadata in {folder}: {error}") from None


def _committed(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Kafka aborts at its next start a transaction that the log leaves open."""
    pending: list[Entry] | None = None
    for entry in entries:
        if isinstance(entry, BeginTransactionRecord):
            pending = []
        elif isinstance(entry, EndTransactionRecord):
            yield from pending or ()
            pending = None
        elif isinstance(entry, AbortTransactionRecord):
            pending = None
        elif pending is None:
            yield entry
        else:
            pending.append(entry)


def _values(folder: Path) -> Iterator[bytes]:
    names = sorted(path.name for path in folder.iterdir())
    start = 0
    if snapshot := max(filter(_SNAPSHOT.fullmatch, names), default=None):
        yield from _snapshot_values(folder / snapshot)
        start = int(snapshot[:20])
    segments = list(filter(_SEGMENT.fullmatch, names))
    while segments[1:] and int(segments[1][:20]) <= start:
        del segments[0]
    for name in segments:
        _check_follows(start, int(name[:20]))
        for header, batch in _batches(folder / name):
            if header.next_offset <= start:
                continue
            _check_follows(start, header.base_offset)
            if not header.is_control:
                yield from (r.value or b"" for r in read_records(batch) if r.offset >= start)
            start = header.next_offset


def _check_follows(expected: int, found: int) -> None:
    if found > expected:
        raise ValueError(f"offsets {expected} to {found - 1} are missing")


def _snapshot_values(path: Path) -> Iterator[bytes]:
    last_key = None
    for header, batch in _batches(path):
        for record in read_records(batch):
            last_key = record.key
            if not header.is_control:
                yield record.value or b""
    if last_key != _SNAPSHOT_FOOTER_KEY:
        raise ValueError(f"{path.name} is cut short")


def _batches(path: Path) -> Iterator[tuple[BatchHeader, memoryview]]:
    """Passes over a torn tail, which is damage that no sound batch follows."""
    if not path.stat().st_size:
        return
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    position = 0
    while header := _sound_header(data, position):
        yield header, data[position : position + header.size]
        position += header.size
    magics = re.compile(bytes([MAGIC])).finditer(data, position + MAGIC_POSITION)
    if any(_sound_header(data, magic.start() - MAGIC_POSITION) for magic in magics):
        raise ValueError(f"{path.name} is damaged at byte {position}")


def _sound_header(data: memoryview, position: int) -> BatchHeader | None:
    if len(data) - position < HEADER_SIZE:
        return None
    header = read_header(data, position)
    fits = header.magic == MAGIC and HEADER_SIZE <= header.size <= len(data) - position
    return header if fits and has_valid_crc(data[position : position + header.size]) else None
