"""The bytes of a journal file: a frame for each sync, and in it an entry for each write.

    frame   generation (8 bytes), size of the entries (4), CRC-32C (4), the entries
    entry   topic id (16), partition (4), segment base offset (8), position (4), size (4), batches

Files are reused, so older frames may follow the last one. The generation tells them apart. It is
random, so that no record can pass for a frame either. The CRC covers it as well as the entries, or
a write that is torn just after it would make an older frame look new.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from protocol.records.batch import crc32c
from storage.fs.files import Bytes

GENERATION_BYTES = 8
ENTRY = struct.Struct(">20sqII")

_FRAME = struct.Struct(">8sII")


class Extent(NamedTuple):
    """Bytes that were written to a segment, back to back."""

    base_offset: int
    position: int
    data: bytearray


class Contents(NamedTuple):
    extents: dict[bytes, list[Extent]]  # by the id of their log
    damaged_at: list[int]  # positions of bad bytes that had been synced
    torn_at: int | None = None  # of a bad last frame, which may or may not have been synced


def format_frame(generation: bytes, pieces: list[Bytes]) -> list[Bytes]:
    """Puts a header before the pieces of entries. Joining them would cost more than their write."""
    crc = crc32c(generation)
    for each in pieces:
        crc = crc32c(each, crc)
    return [_FRAME.pack(generation, sum(map(len, pieces)), crc), *pieces]


def parse_frames(generation: bytes, content: bytes) -> Contents:
    """Each frame is synced before the next is written, so only the last one can be torn."""
    contents, view, expected = Contents({}, []), memoryview(content), 0
    position = content.find(generation)
    while 0 <= position <= len(content) - _FRAME.size:
        _, size, crc = _FRAME.unpack_from(content, position)
        entries = view[position + _FRAME.size : position + _FRAME.size + size]
        if len(entries) != size or crc32c(entries, crc32c(generation)) != crc:
            position = content.find(generation, position + 1)
            continue
        if position != expected:
            contents.damaged_at.append(expected)
        for log_id, base_offset, at, data in _entries(entries):
            extents = contents.extents.setdefault(log_id, [])
            last = extents[-1] if extents else None
            if last and (base_offset, at) == (last.base_offset, last.position + len(last.data)):
                last.data.extend(data)
            else:
                extents.append(Extent(base_offset, at, bytearray(data)))
        expected = position + _FRAME.size + size
        position = content.find(generation, expected)
    is_torn = _begins_frame(generation, view[expected:])
    return contents._replace(torn_at=expected) if is_torn else contents


def _begins_frame(generation: bytes, rest: memoryview) -> bool:
    """By its generation, or by its CRC if the generation is what was damaged."""
    if len(rest) < _FRAME.size:
        return False
    found, size, crc = _FRAME.unpack_from(rest)
    entries = rest[_FRAME.size : _FRAME.size + size]
    return bool(found == generation or crc32c(entries, crc32c(generation)) == crc)


def _entries(entries: memoryview) -> Iterator[tuple[bytes, int, int, memoryview]]:
    end = 0
    while end < len(entries):
        log_id, base_offset, position, size = ENTRY.unpack_from(entries, end)
        end += ENTRY.size + size
        yield log_id, base_offset, position, entries[end - size : end]
