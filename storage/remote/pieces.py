"""A segment's copy in the bucket: its batches as pieces, each of which is a range of a pack.

A pack is an object that holds the pieces of any number of logs, back to back.
"""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from protocol.records.batch import NO_TIMESTAMP, crc32c, read_header
from protocol.records.kernel import outline_batches
from storage.remote.errors import DamagedObject

if TYPE_CHECKING:
    from storage.remote.bucket import Bucket

PIECE_BYTES = 1 << 20  # or one batch
RUN_BYTES = 4 << 20
ALL_TOPICS = (1 << 32) - 1

_PACK_ID = struct.Struct(">QII4s")
_PIECE = struct.Struct(f">{_PACK_ID.size}sIIIIqqqq")


class PackId(NamedTuple):
    time_ms: int  # of the point that it was sent for
    writer: int  # see `writer_of`
    topics: int  # the `topic_bit` of each of its pieces, so that an erase can pass it over
    salt: bytes

    @classmethod
    def new(cls, time_ms: int, writer: int, topics: int) -> bytes:
        return _PACK_ID.pack(time_ms, writer, topics, os.urandom(4))

    @classmethod
    def of(cls, pack: bytes) -> "PackId":
        return cls(*_PACK_ID.unpack(pack))


def topic_bit(name: str) -> int:
    """By name, so that an erase also reaches what a deleted namesake has left."""
    return 1 << crc32c(name.encode()) % 32


def writer_of(points_folder: str) -> int:
    return crc32c(points_folder.encode())


def pack_name(cluster_id: str, pack: bytes) -> str:
    return f"{cluster_id}/packs/{pack.hex()}"


def pack_pattern(cluster_id: str, writer: int) -> str:
    """A glob for one writer's packs."""
    return f"{cluster_id}/packs/{'?' * 16}{writer:08x}*"


class Piece(NamedTuple):
    pack: bytes
    position: int  # in the pack
    size: int
    crc: int
    end: int  # in the segment
    first_batch_offset: int  # the last one of that batch
    next_offset: int
    max_timestamp: int
    max_timestamp_offset: int

    @classmethod
    def of(cls, batches: bytes | memoryview, start: int) -> "Piece":
        """It has no place in a pack yet."""
        outline = outline_batches(batches, 0, len(batches))
        offset, timestamp, _ = max(outline, key=lambda each: each[1])
        size, offsets = len(batches), (read_header(batches).last_offset, outline[-1][0] + 1)
        return cls(b"", 0, size, crc32c(batches), start + size, *offsets, timestamp, offset)

    @property
    def start(self) -> int:
        return self.end - self.size

    def matches(self, data: bytes | memoryview) -> bool:
        return len(data) == self.size and crc32c(data) == self.crc

    def read(self, bucket: "Bucket", cluster_id: str) -> memoryview:
        return read_run(bucket, cluster_id, [self])[0]


def runs_of(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Neighbours in a pack, which one request can read."""
    run: list[Piece] = []
    for piece in pieces:
        if run and (
            (piece.pack, piece.position) != (run[-1].pack, run[-1].position + run[-1].size)
            or piece.position + piece.size - run[0].position > RUN_BYTES
        ):
            yield run
            run = []
        run.append(piece)
    if run:
        yield run


def read_run(bucket: "Bucket", cluster_id: str, run: list[Piece]) -> list[memoryview]:
    """Blocks. Raises BucketError."""
    name, first = pack_name(cluster_id, run[0].pack), run[0].position
    try:
        data = bucket.get_range(name, first, sum(piece.size for piece in run))
        parts = [data[piece.position - first :][: piece.size] for piece in run]
        for piece, part in zip(run, parts, strict=True):
            if not piece.matches(part):
                raise DamagedObject(name, f"is damaged after byte {piece.position}")
    except DamagedObject as error:
        error.pack = run[0].pack
        raise
    return parts


class SegmentCopy(Struct, frozen=True, array_like=True, gc=False):
    """The whole of a segment, or its beginning."""

    base_offset: int
    first_timestamp: int = NO_TIMESTAMP
    modified_ms: int = 0
    packed_pieces: bytes = b""  # a terabyte has a million
    aborts: bytes = b""  # its `.txnindex`

    @property
    def count(self) -> int:
        return len(self.packed_pieces) // _PIECE.size

    @property
    def size(self) -> int:
        return self.piece(self.count - 1).end if self.packed_pieces else 0

    @property
    def next_offset(self) -> int:
        return self.piece(self.count - 1).next_offset if self.packed_pieces else self.base_offset

    def piece(self, slot: int) -> Piece:
        return Piece(*_PIECE.unpack_from(self.packed_pieces, slot * _PIECE.size))

    def pieces(self, first_slot: int = 0) -> Iterator[Piece]:
        packed = memoryview(self.packed_pieces)[first_slot * _PIECE.size :]
        return map(Piece._make, _PIECE.iter_unpack(packed))

    def slot_at(self, position: int) -> int:
        return bisect_right(range(self.count), position, key=lambda slot: self.piece(slot).end)

    def slot_of(self, offset: int) -> int:
        """Of the first piece that ends after the offset. `count` if there is none."""
        slots = range(self.count)
        return bisect_right(slots, offset, key=lambda slot: self.piece(slot).next_offset)

    def has_batches_of(self, other: "SegmentCopy") -> bool:
        """In whichever packs."""
        return [each[2:] for each in self.pieces()] == [each[2:] for each in other.pieces()]

    def first(self, count: int) -> "SegmentCopy":
        return replace(self, packed_pieces=self.packed_pieces[: count * _PIECE.size])

    def with_pieces(self, by_slot: Iterable[tuple[int, Piece]]) -> "SegmentCopy":
        """Each replaces the one in its slot, or follows the last."""
        packed = bytearray(self.packed_pieces)
        for slot, piece in by_slot:
            packed[slot * _PIECE.size : (slot + 1) * _PIECE.size] = _PIECE.pack(*piece)
        return replace(self, packed_pieces=bytes(packed))


def format_copy(copy: SegmentCopy) -> bytes:
    """A `.remote` file: a CRC-32C, and then MessagePack."""
    body = msgpack.encode(copy)
    return crc32c(body).to_bytes(4) + body


def parse_copy(content: bytes, base_offset: int) -> SegmentCopy:
    """Raises ValueError."""
    if len(content) <= 4 or content[:4] != crc32c(content[4:]).to_bytes(4):
        raise ValueError("its CRC is wrong")
    if (copy := msgpack.decode(content[4:], type=SegmentCopy)).base_offset != base_offset:
        raise ValueError(f"it describes the segment at offset {copy.base_offset}")
    return copy
