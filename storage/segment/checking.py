"""Checks a segment's batches before they are used. The functions that read block.

A batch is sound if its CRC is right and the fields that no CRC covers agree with their
surroundings: its offsets lie between its neighbours', and its epoch is the log's at that offset.
What a start has taken on trust is checked once, a block at a time, when it is first read.
"""

import errno
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from struct import Struct

from protocol.records.batch import INT64_MAX, PREFIX_SIZE
from protocol.records.kernel import measure_sound_batches
from storage.segment.seek import boundary_near
from storage.segment.segment import Segment

BLOCK_BYTES = 256 * 1024

Epochs = Sequence[tuple[int, int]]  # each leader epoch, and the offset at which it began

_PLACE = Struct(">qii7xi")  # base offset, length, leader epoch, last offset delta
_NO_EPOCH = -1
_PASSING_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def take_on_trust(segment: Segment) -> None:
    """Notes that nothing of what the segment holds now has been checked."""
    segment.checks.trusted_bytes = segment.size
    segment.checks.unchecked = _blocks(0, segment.size) if segment.size else 0


def needs_check(segment: Segment, start: int, end: int) -> bool:
    """Raises if it does, and the segment is already known to be damaged."""
    if (needed := bool(_unchecked(segment, start, end))) and segment.checks.damaged_at is not None:
        raise segment.damaged(segment.checks.damaged_at)
    return needed


def check(segment: Segment, start: int, end: int) -> None:
    """Checks what has not been checked between two positions. Raises DamagedSegment."""
    checks = segment.checks
    while wanted := _unchecked(segment, start, end):
        block = wanted & -wanted
        first = (block.bit_length() - 1) * BLOCK_BYTES
        # The last check may have run on into this block, to the end of a batch.
        begun, position, next_offset = checks.last_check
        try:
            if not begun <= first <= position:
                begun = position = boundary_near(segment, first)
                next_offset = segment.base_offset
            while position < min(first + BLOCK_BYTES, checks.trusted_bytes):
                # No further: what was appended since may have an epoch that `checks` lacks.
                chunk = read_sound(segment, position, checks.trusted_bytes, BLOCK_BYTES)
                next_offset = check_places(segment, position, chunk, next_offset, checks.epochs)
                position += len(chunk)
        except OSError as error:
            if error.errno in _PASSING_ERRORS:
                raise
            raise segment.damaged(position) from error
        checks.last_check = begun, position, next_offset
        checks.unchecked &= ~block


def sound_chunks(
    segment: Segment, position: int, end: int, chunk_bytes: int = BLOCK_BYTES
) -> Iterator[memoryview]:
    """Whole batches between two boundaries. Raises DamagedSegment."""
    while position < end:
        check(segment, position, min(position + chunk_bytes, end))
        chunk = read_sound(segment, position, end, chunk_bytes)
        yield chunk
        position += len(chunk)


def read_sound(segment: Segment, position: int, end: int, chunk_bytes: int) -> memoryview:
    """Batches with right CRCs: `chunk_bytes` of them at most, or one. Raises DamagedSegment."""
    first = segment.header_at(position)
    wanted = min(max(chunk_bytes, first.size), end - position) if first else 0
    data = segment.file.open().read(position, wanted)
    if not (size := measure_sound_batches(data, 0)):
        raise segment.damaged(position)
    return memoryview(data)[:size]


def check_places(
    segment: Segment, position: int, chunk: memoryview, next_offset: int, epochs: Epochs
) -> int:
    """Checks the offsets and epochs of batches that follow `next_offset`. Returns the one after."""
    at, size, unpack, expected, until = 0, len(chunk), _PLACE.unpack_from, _NO_EPOCH, -1
    while at < size:
        base_offset, length, epoch, delta = unpack(chunk, at)
        if base_offset >= until:
            expected, until = epoch_at(epochs, base_offset)
        if base_offset < next_offset or (epoch != expected and _NO_EPOCH not in (epoch, expected)):
            raise segment.damaged(position + at)
        next_offset = base_offset + delta + 1
        at += PREFIX_SIZE + length
    following = segment.header_at(position + size)
    if next_offset > (following.base_offset if following else segment.next_offset):
        raise segment.damaged(position + size)
    return next_offset


def epoch_at(epochs: Epochs, offset: int) -> tuple[int, int]:
    """The epoch, or -1 if it is not known, and the offset at which the next one begins."""
    slot = bisect_right(epochs, offset, key=lambda entry: entry[1])
    until = epochs[slot][1] if slot < len(epochs) else INT64_MAX
    return epochs[slot - 1][0] if slot else _NO_EPOCH, until


def _unchecked(segment: Segment, start: int, end: int) -> int:
    checks = segment.checks
    if not checks.unchecked or start >= checks.trusted_bytes:
        return 0
    # From the batch before, which a search passes over if its offset has become lower.
    end = min(max(end, start + 1), checks.trusted_bytes)
    return checks.unchecked & _blocks(max(start - 1, 0), end)


def _blocks(start: int, end: int) -> int:
    return (2 << (end - 1) // BLOCK_BYTES) - (1 << start // BLOCK_BYTES)
