"""Reads a data directory's files without changing them, for `dump` and `verify`."""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from protocol.records.batch import HEADER_SIZE, MAGIC, BatchHeader, read_header
from storage.journal.frames import Extent
from storage.segment.index import ABORT_ENTRY, OFFSET_ENTRY, TIME_ENTRY, Entry
from storage.segment.segment import INDEX, TIME_INDEX, TXN_INDEX

INDEX_LAYOUTS = {INDEX: OFFSET_ENTRY, TIME_INDEX: TIME_ENTRY, TXN_INDEX: ABORT_ENTRY}


class Damage(Exception):
    """The rest of the file cannot be read."""


class TornTail(Damage):
    """The file ends inside a batch, as it may after a crash or during a write."""


def batches_in(
    path: Path, journal: Sequence[Extent] = ()
) -> Iterator[tuple[int, BatchHeader, bytes]]:
    """Each batch with its position, after the `journal` has been laid over the file.

    No CRC is checked.
    """
    with open(os.devnull if journal and not path.exists() else path, "rb") as file:
        ends = (extent.position + len(extent.data) for extent in journal)
        size, position = max([os.fstat(file.fileno()).st_size, *ends]), 0
        while position < size:
            start = _read(file, position, min(HEADER_SIZE, size - position), journal)
            header = read_header(start) if len(start) == HEADER_SIZE else None
            if header and (header.magic != MAGIC or header.size < HEADER_SIZE):
                raise Damage(f"no batch of format 2 begins at byte {position}")
            if not header or position + header.size > size:
                raise TornTail(f"the file ends inside the batch at byte {position}")
            yield position, header, _read(file, position, header.size, journal)
            position += header.size


def _read(file: BinaryIO, position: int, size: int, journal: Sequence[Extent]) -> bytes:
    file.seek(position)
    data = file.read(size).ljust(size, b"\0")
    for _, at, written in journal:
        first, end = max(at, position), min(at + len(written), position + size)
        if first < end:
            data = (
                data[: first - position] + written[first - at : end - at] + data[end - position :]
            )
    return data


def entries_in(path: Path, layout: struct.Struct) -> Iterator[Entry]:
    """Up to the zeros with which Kafka pads a live index."""
    with path.open("rb") as file:
        while data := file.read(layout.size):
            if len(data) < layout.size:
                raise Damage("the file ends inside an entry")
            if not any(data):
                return
            yield layout.unpack(data)
