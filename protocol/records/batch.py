"""The fixed 61 bytes at the front of a batch, and the checksum that they carry."""

import struct
from collections.abc import Iterator

from fastcrc import crc32
from msgspec import Struct
from msgspec.structs import astuple, replace

from protocol.records.compression import MAX_DECOMPRESSED_BYTES, Buffer, decompress

MAGIC = 2
HEADER_SIZE = 61
PREFIX_SIZE = 12  # the base offset and the length, which the length does not count
MAGIC_POSITION = 16
CRC_POSITION = 17
CRC_START = 21  # what lies before it can be stamped without a new checksum

CODEC_MASK = 0x07
LOG_APPEND_TIME = 0x08
TRANSACTIONAL = 0x10
CONTROL = 0x20
DELETE_HORIZON = 0x40

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
NO_TIMESTAMP = -1
NO_PRODUCER_ID = -1
NO_PRODUCER_EPOCH = -1
NO_SEQUENCE = -1
NO_LEADER_EPOCH = -1

crc32c = crc32.iscsi

HEADER = struct.Struct(">qiibIhiqqqhii")
_LENGTH = struct.Struct(">8xi")
_CRC = struct.Struct(">I")
_SEQUENCE_MASK = 2**31 - 1


class CorruptBatch(ValueError):
    """The bytes are not a well-formed batch."""


class BatchHeader(Struct, gc=False):
    """The fields in the order in which they are stored."""

    base_offset: int
    length: int
    leader_epoch: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_timestamp: int
    max_timestamp: int
    producer_id: int
    producer_epoch: int
    base_sequence: int
    record_count: int

    @property
    def size(self) -> int:
        return PREFIX_SIZE + self.length

    @property
    def last_offset(self) -> int:
        return self.base_offset + self.last_offset_delta

    @property
    def next_offset(self) -> int:
        return self.base_offset + self.last_offset_delta + 1

    @property
    def last_sequence(self) -> int:
        if self.base_sequence == NO_SEQUENCE:
            return NO_SEQUENCE
        return (self.base_sequence + self.last_offset_delta) & _SEQUENCE_MASK

    @property
    def codec(self) -> int:
        return self.attributes & CODEC_MASK

    @property
    def has_log_append_time(self) -> bool:
        return bool(self.attributes & LOG_APPEND_TIME)

    @property
    def is_transactional(self) -> bool:
        return bool(self.attributes & TRANSACTIONAL)

    @property
    def is_control(self) -> bool:
        return bool(self.attributes & CONTROL)

    @property
    def delete_horizon(self) -> int | None:
        """The time from which the cleaner may drop this batch's tombstones or marker."""
        return self.base_timestamp if self.attributes & DELETE_HORIZON else None


def read_header(buffer: Buffer, position: int = 0) -> BatchHeader:
    """Checks nothing. The buffer must hold HEADER_SIZE bytes from `position`."""
    return BatchHeader(*HEADER.unpack_from(buffer, position))


def iter_batches(buffer: Buffer) -> Iterator[memoryview]:
    """Yields each whole batch. A fragment at the end, as a fetch may hold, is left out."""
    view = memoryview(buffer)
    position = 0
    while position + PREFIX_SIZE <= len(view):
        size = PREFIX_SIZE + _LENGTH.unpack_from(view, position)[0]
        if size < HEADER_SIZE:
            raise CorruptBatch(f"the batch at byte {position} states a size of {size} bytes")
        if position + size > len(view):
            return
        yield view[position : position + size]
        position += size


def checksum(batch: Buffer) -> int:
    return crc32c(memoryview(batch)[CRC_START:])


def has_valid_crc(batch: Buffer) -> bool:
    return bool(_CRC.unpack_from(batch, CRC_POSITION)[0] == checksum(batch))


def seal(batch: bytearray | memoryview, header: BatchHeader) -> None:
    """Writes `header` into the batch, bringing the length and the CRC up to date in both."""
    header.length = len(batch) - PREFIX_SIZE
    HEADER.pack_into(batch, 0, *astuple(header))
    header.crc = checksum(batch)
    _CRC.pack_into(batch, CRC_POSITION, header.crc)


def assemble(header: BatchHeader, payload: Buffer) -> bytearray:
    """A sealed batch of `payload`: records already compressed as the header says."""
    batch = bytearray(HEADER_SIZE)
    batch += payload
    seal(batch, header)
    return batch


def decompress_records(
    batch: Buffer, header: BatchHeader, limit: int = MAX_DECOMPRESSED_BYTES
) -> Buffer:
    """The batch's encoded records, back to back and uncompressed."""
    return decompress(header.codec, memoryview(batch)[HEADER_SIZE : header.size], limit)


def flatten(batch: Buffer, header: BatchHeader) -> Buffer:
    """The batch in the form that the kernel reads: not compressed."""
    if not header.codec:
        return batch
    plain = replace(header, attributes=header.attributes & ~CODEC_MASK)
    return assemble(plain, decompress_records(batch, header))


def emptied(header: BatchHeader) -> bytearray:
    """A batch without records that still tells its offsets and its producer's sequence."""
    attributes = header.attributes & ~(CODEC_MASK | DELETE_HORIZON)
    return assemble(
        replace(header, attributes=attributes, base_timestamp=NO_TIMESTAMP, record_count=0), b""
    )
