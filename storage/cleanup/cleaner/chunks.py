"""Reads segments in chunks of whole batches, and filters their records.

Python takes out only the batches that need it. Those between them pass from the file to the
kernel, however small their batches are.
"""

import struct
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from msgspec.structs import replace

from protocol.records.batch import (
    CODEC_MASK,
    CRC_START,
    HEADER_SIZE,
    PREFIX_SIZE,
    assemble,
    read_header,
)
from protocol.records.compression import Buffer, compress, decompress
from protocol.records.filter_rules import FilterRules
from protocol.records.kernel import OffsetMap, filter_batches, list_batches

CHUNK_BYTES = 256 * 1024

_LENGTH = struct.Struct(">i")
_CODEC_POSITION = CRC_START + 1


class Piece(Enum):
    UNCOMPRESSED = auto()  # any number of batches; each of the others is one batch
    COMPRESSED = auto()
    ABORTED = auto()
    SPENT_MARKER = auto()  # no batch of its transaction is left


Spot = tuple[int, int, Piece]  # a batch's start and end in its chunk


def compressed_spots(chunk: memoryview) -> list[Spot]:
    return [(start, end, Piece.COMPRESSED) for start, end, *_ in list_batches(chunk, CODEC_MASK)]


def split(chunk: memoryview, spots: Iterable[Spot]) -> Iterator[tuple[Piece, memoryview]]:
    position = 0
    for start, end, piece in spots:
        if position < start:
            yield Piece.UNCOMPRESSED, chunk[position:start]
        yield piece, chunk[start:end]
        position = end
    if position < len(chunk):
        yield Piece.UNCOMPRESSED, chunk[position:]


def decompressed(batch: memoryview) -> Buffer:
    """Like `flatten`, but spares the checksum, which the kernel does not read."""
    if not (codec := batch[_CODEC_POSITION] & CODEC_MASK):
        return batch
    flat = bytearray(batch[:HEADER_SIZE])
    flat += decompress(codec, batch[HEADER_SIZE:])
    flat[_CODEC_POSITION] ^= codec
    _LENGTH.pack_into(flat, PREFIX_SIZE - _LENGTH.size, len(flat) - PREFIX_SIZE)
    return flat


def filter_piece(
    piece: Piece, batches: memoryview, latest: OffsetMap, rules: FilterRules
) -> tuple[Buffer, int]:
    """What is left of uncompressed batches or of a compressed one, and how many records went."""
    flat = batches if piece is Piece.UNCOMPRESSED else decompressed(batches)
    left, read, kept = filter_batches(flat, latest, rules)
    if piece is Piece.UNCOMPRESSED or len(left) <= HEADER_SIZE:
        return left, read - kept
    if is_same(left, flat):
        return batches, 0
    header, codec = read_header(left), read_header(batches).codec
    payload = compress(codec, memoryview(left)[HEADER_SIZE:])
    return assemble(replace(header, attributes=header.attributes | codec), payload), read - kept


def is_same(left: bytes, right: Buffer) -> bool:
    return len(left) == len(right) and left.startswith(right)  # `==` on a view goes byte by byte
