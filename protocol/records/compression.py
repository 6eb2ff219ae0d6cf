"""The four codecs, in the framings that Kafka's clients read and write."""

import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

import cramjam
import lz4.frame

Buffer = bytes | bytearray | memoryview

MAX_DECOMPRESSED_BYTES = 2**31 - 9  # the most that a Java client can hold in one array

_STEP_BYTES = 64 * 1024  # the most that one call of a streaming decoder takes, or gives
_GZIP_MAGIC = b"\x1f\x8b\x08"
# A frame takes as long to begin as this many bytes to decode, so a limit bounds their number too.
_FRAME_COST_BYTES, _FREE_FRAMES = 1024, 16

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


class DecompressedTooLarge(ValueError):
    """The stream holds more than the caller allows."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"the records decompress to more than {limit} bytes")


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


def decompress(codec: int, data: Buffer, limit: int = MAX_DECOMPRESSED_BYTES) -> Buffer:
    """Memory follows what the stream really holds, and never goes far past `limit`."""
    try:
        if decoder := _DECODERS.get(codec):
            return decoder(data, limit)
    except (cramjam.DecompressionError, zlib.error) as error:
        raise CorruptStream(f"the {Codec(codec).name.lower()} stream is bad: {error}") from None
    raise CorruptStream(f"there is no compression codec {codec}")


def _decompress_gzip(data: Buffer, limit: int) -> bytearray:
    """As in Java, whatever follows a member and is not another one is padding."""
    return _decompress_frames(lambda: zlib.decompressobj(wbits=31), _GZIP_MAGIC, data, limit)


def _decompress_zstd(data: Buffer, limit: int) -> bytearray:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        return _decompress_frames(zstd.ZstdDecompressor, b"", data, limit)
    except zstd.ZstdError as error:
        raise CorruptStream(f"the zstd stream is bad: {error}") from None


def _decompress_frames(
    new_decoder: Callable[[], Any], magic: bytes, data: Buffer, limit: int
) -> bytearray:
    """Joins frames, as long as what follows one starts with `magic`. Trusts no stated size."""
    view, position, plain = memoryview(data), 0, bytearray()
    for _ in range(_FREE_FRAMES + limit // _FRAME_COST_BYTES):
        decoder, piece = new_decoder(), b""
        while not decoder.eof:
            if len(piece) == _STEP_BYTES:  # it has more to give; zlib hands back what it left
                source = getattr(decoder, "unconsumed_tail", b"")
            elif source := view[position : position + _STEP_BYTES]:
                position += len(source)
            else:
                raise CorruptStream("the stream ends inside a frame")
            plain += (piece := decoder.decompress(source, _STEP_BYTES))
            if len(plain) > limit:
                raise DecompressedTooLarge(limit)
        position -= len(decoder.unused_data)
        if position == len(view) or view[position : position + len(magic)] != magic:
            return plain
    raise DecompressedTooLarge(limit)


def _compress_lz4(data: Buffer, level: int | None) -> bytes:
    # Kafka's default level, 9, selects the fast compressor, which is level 0 here.
    compressor = cramjam.lz4.Compressor(
        level=0 if level in (None, 9) else level, content_checksum=False, block_linked=False
    )
    compressor.compress(bytes(data))
    return bytes(compressor.finish())


def _decompress_lz4(data: Buffer, limit: int) -> Buffer:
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
        raise DecompressedTooLarge(limit)
    return plain


def _compress_snappy(data: memoryview) -> bytearray:
    stream = bytearray(_XERIAL_HEADER)
    for start in range(0, len(data), _XERIAL_BLOCK_BYTES):
        block = bytes(cramjam.snappy.compress_raw(data[start : start + _XERIAL_BLOCK_BYTES]))
        stream += _XERIAL_LENGTH.pack(len(block))
        stream += block
    return stream


def _decompress_snappy(stream: Buffer, limit: int) -> bytearray:
    data = memoryview(stream)
    size = sum(cramjam.snappy.decompress_raw_len(block) for block in _snappy_blocks(data))
    if size > len(data) * _SNAPPY_MAX_RATIO:
        raise CorruptStream("the snappy stream states a size that it cannot hold")
    if size > limit:
        raise DecompressedTooLarge(limit)
    output = bytearray(size)
    room = memoryview(output)
    for block in _snappy_blocks(data):
        room = room[cramjam.snappy.decompress_raw_into(block, room) :]
    return output


def _snappy_blocks(data: memoryview) -> Iterator[memoryview]:
    """Clients send either one raw block, or snappy-java's ("xerial") streams of them."""
    if len(data) < len(_XERIAL_HEADER) or data[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield data
        return
    position = 0
    while position + _XERIAL_LENGTH.size <= len(data):  # snappy-java ignores a shorter rest
        if data[position : position + len(_XERIAL_MAGIC)] == _XERIAL_MAGIC:
            position += len(_XERIAL_HEADER)
            if position > len(data):
                raise CorruptStream("the snappy stream ends inside a header")
            continue
        start = position + _XERIAL_LENGTH.size
        position = start + int.from_bytes(data[position:start])
        if position > len(data):
            raise CorruptStream("the snappy stream ends inside a block")
        yield data[start:position]


_DECODERS: dict[int, Callable[[Buffer, int], Buffer]] = {
    Codec.NONE: lambda data, _limit: data,
    Codec.GZIP: _decompress_gzip,
    Codec.SNAPPY: _decompress_snappy,
    Codec.LZ4: _decompress_lz4,
    Codec.ZSTD: _decompress_zstd,
}
