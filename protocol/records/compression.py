"""The four codecs, in the framings that Kafka's clients read and write."""

import struct
import zlib
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial
from typing import Any

import cramjam
import lz4.frame

Buffer = bytes | bytearray | memoryview

MAX_INFLATED_BYTES = 2**31 - 9  # the most that a Java client can hold in one array

_FIRST_GUESS_RATIO = 6
_MIN_GUESS_BYTES = 17 * 1024  # clients fill batches to 16 KiB by default
_GROWTH = 4
_OUTPUT_FULL = "failed to write whole buffer"  # cramjam tells this case apart by text alone

_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER = _XERIAL_MAGIC + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 32 * 1024
_XERIAL_LENGTH = struct.Struct(">I")
_SNAPPY_MAX_RATIO = 22  # its densest element turns 3 bytes into 64

_LZ4_BLOCK_BYTES = 64 * 1024
_LZ4_FLAGS_POSITION = 4
_LZ4_INDEPENDENT_BLOCKS = 0x20
# Each has come to the end of a frame. Making a new one takes a fifth as long as a batch does.
_spare_lz4_contexts: list[object] = []


class Codec(IntEnum):
    """The low three bits of a batch's attributes."""

    NONE = 0
    GZIP = 1
    SNAPPY = 2
    LZ4 = 3
    ZSTD = 4


class CorruptStream(ValueError):
    """The bytes are not a stream of the codec that they claim."""


class InflatesTooFar(ValueError):
    """The stream holds more than the caller allows."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"the records inflate to more than {limit} bytes")


def compress(codec: int, data: Buffer, level: int | None = None) -> Buffer:
    """`level` is on the codec's own scale; None is Kafka's default."""
    match Codec(codec):
        case Codec.NONE:
            return data
        case Codec.GZIP:
            return zlib.compress(data, -1 if level is None else level, wbits=31)
        case Codec.SNAPPY:
            return _compress_snappy(memoryview(data))
        case Codec.LZ4:
            return _compress_lz4(data, level)
        case Codec.ZSTD:
            return bytes(cramjam.zstd.compress(data, level=3 if level is None else level))


def decompress(codec: int, data: Buffer, limit: int = MAX_INFLATED_BYTES) -> Buffer:
    """Memory follows what the stream really holds, and never goes far past `limit`."""
    try:
        if inflate := _INFLATERS.get(codec):
            return inflate(data, limit)
    except cramjam.DecompressionError as error:
        raise CorruptStream(f"the {Codec(codec).name.lower()} stream is bad: {error}") from None
    raise CorruptStream(f"there is no compression codec {codec}")


def _inflate(inflate_into: Callable[[Any, Any], int], data: Buffer, limit: int) -> memoryview:
    """Tries ever larger buffers: a size that the stream states may be missing, or a lie."""
    size = min(limit, max(_MIN_GUESS_BYTES, len(data) * _FIRST_GUESS_RATIO))
    while True:
        output = bytearray(size)
        try:
            return memoryview(output)[: inflate_into(data, output)]
        except cramjam.DecompressionError as error:
            if _OUTPUT_FULL not in str(error):
                raise
        if size == limit:
            raise InflatesTooFar(limit)
        del output
        size = min(limit, size * _GROWTH)


def _compress_lz4(data: Buffer, level: int | None) -> bytes:
    # Kafka's default level, 9, selects the fast compressor, which is level 0 here.
    compressor = cramjam.lz4.Compressor(
        level=0 if level in (None, 9) else level, content_checksum=False, block_linked=False
    )
    compressor.compress(bytes(data))
    return bytes(compressor.finish())


def _inflate_lz4(data: Buffer, limit: int) -> Buffer:
    if len(data) > _LZ4_FLAGS_POSITION and not data[_LZ4_FLAGS_POSITION] & _LZ4_INDEPENDENT_BLOCKS:
        raise CorruptStream("the lz4 frame has linked blocks, which Java clients cannot read")
    # cramjam's reader copies through two buffers of its own, and takes twice as long.
    try:
        context = _spare_lz4_contexts.pop()
    except IndexError:
        context = lz4.frame.create_decompression_context()
    first: bytes
    try:
        first, used, ended = lz4.frame.decompress_chunk(context, data, _LZ4_BLOCK_BYTES)
        if ended and len(first) <= limit:
            _spare_lz4_contexts.append(context)
            return first
        plain = bytearray(first)
        while not ended and len(plain) <= limit:
            data = memoryview(data)[used:]
            piece, used, ended = lz4.frame.decompress_chunk(context, data, _LZ4_BLOCK_BYTES)
            if not (ended or used or piece):
                raise CorruptStream("the lz4 stream ends inside its frame")
            plain += piece
    except RuntimeError as error:
        raise CorruptStream(f"the lz4 stream is bad: {error}") from None
    if len(plain) > limit:
        raise InflatesTooFar(limit)
    return plain


def _compress_snappy(data: memoryview) -> bytearray:
    stream = bytearray(_XERIAL_HEADER)
    for start in range(0, len(data), _XERIAL_BLOCK_BYTES):
        block = bytes(cramjam.snappy.compress_raw(data[start : start + _XERIAL_BLOCK_BYTES]))
        stream += _XERIAL_LENGTH.pack(len(block))
        stream += block
    return stream


def _inflate_snappy(stream: Buffer, limit: int) -> bytearray:
    data = memoryview(stream)
    size = sum(cramjam.snappy.decompress_raw_len(block) for block in _snappy_blocks(data))
    if size > len(data) * _SNAPPY_MAX_RATIO:
        raise CorruptStream("the snappy stream states a size that it cannot hold")
    if size > limit:
        raise InflatesTooFar(limit)
    output = bytearray(size)
    room = memoryview(output)
    for block in _snappy_blocks(data):
        room = room[cramjam.snappy.decompress_raw_into(block, room) :]
    return output


def _snappy_blocks(data: memoryview) -> Iterator[memoryview]:
    """Clients send either one raw block, or snappy-java's ("xerial") sequence of them."""
    if len(data) < len(_XERIAL_HEADER) or data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield data
        return
    position = len(_XERIAL_HEADER)
    while position < len(data):
        start = position + _XERIAL_LENGTH.size
        position = start + int.from_bytes(data[position:start])
        if position > len(data):
            raise CorruptStream("the snappy stream ends inside a block")
        yield data[start:position]


_INFLATERS: dict[int, Callable[[Buffer, int], Buffer]] = {
    Codec.NONE: lambda data, _limit: data,
    Codec.GZIP: partial(_inflate, cramjam.gzip.decompress_into),
    Codec.SNAPPY: _inflate_snappy,
    Codec.LZ4: _inflate_lz4,
    Codec.ZSTD: partial(_inflate, cramjam.zstd.decompress_into),
}
