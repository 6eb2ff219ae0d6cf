"""Reads a data directory's files without changing them, for `dump` and `verify`."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from protocol.records.batch import HEADER_SIZE, MAGIC, BatchHeader, read_header
from storage.segment.index import ABORT_ENTRY, OFFSET_ENTRY, TIME_ENTRY, Entry
from storage.segment.segment import INDEX, TIME_INDEX, TXN_INDEX

INDEX_LAYOUTS = {INDEX: OFFSET_ENTRY, TIME_INDEX: TIME_ENTRY, TXN_INDEX: ABORT_ENTRY}


class Damage(Exception):
    """The rest of the file cannot be read."""


class TornTail(Damage):
    """The file ends inside a batch, as it may after a crash or during a write."""


def batches_in(path: Path) -> Iterator[tuple[int, BatchHeader, bytes]]:
    """Each batch with its position. No CRC is checked."""
    with path.open("rb") as file:
        size, position = os.fstat(file.fileno()).st_size, 0
        while position < size:
            start = file.read(HEADER_SIZE)
            header = read_header(start) if len(start) == HEADER_SIZE else None
            if header and (header.magic != MAGIC or header.size < HEADER_SIZE):
                raise Damage(f"no batch of format 2 begins at byte {position}")
            if not header or position + header.size > size:
                raise TornTail(f"the file ends inside the batch at byte {position}")
            yield position, header, start + file.read(header.size - HEADER_SIZE)
            position += header.size


def entries_in(path: Path, layout: struct.Struct) -> Iterator[Entry]:
    """Up to the zeros with which Kafka pads a live index."""
    with path.open("rb") as file:
        while data := file.read(layout.size):
            if len(data) < layout.size:
                raise Damage("the file ends inside an entry")
            if not any(data):
                return
            yield layout.unpack(data)
