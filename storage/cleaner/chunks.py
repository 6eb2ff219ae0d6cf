"""Reading segments in pieces that the kernel can take whole.

Python looks only at batches that are compressed or part of a transaction. Runs of the others
pass from the file to the kernel, however small the batches are.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from protocol.records.batch import (
    CODEC_MASK,
    CONTROL,
    HEADER_SIZE,
    TRANSACTIONAL,
    BatchHeader,
    assemble,
    flatten,
    read_header,
)
from protocol.records.compression import Buffer, compress
from protocol.records.kernel import OffsetMap, filter_batches, measure_sound_batches
from protocol.records.sieve import Sieve
from storage.segment import DamagedSegment, Segment

CHUNK_BYTES = 256 * 1024
_SPECIAL = CODEC_MASK | TRANSACTIONAL | CONTROL


class Chunk(NamedTuple):
    """Whole batches, whose checksums hold."""

    data: memoryview
    plain_bytes: int  # before the first batch that needs a look

    def pieces(self) -> Iterator[tuple[BatchHeader | None, memoryview]]:
        """Each batch that needs a look, with its header, and the runs between them."""
        data, position = self
        if position:
            yield None, data[:position]
        while position < len(data):
            header = read_header(data, position)
            if header.attributes & _SPECIAL:
                end = position + header.size
                yield header, data[position:end]
            else:
                end = position + measure_sound_batches(data[position:], _SPECIAL)
                yield None, data[position:end]
            position = end


def sound_chunks(
    segment: Segment, position: int, end: int, chunk_bytes: int = CHUNK_BYTES
) -> Iterator[Chunk]:
    """From one batch boundary to another. A chunk exceeds `chunk_bytes` only to hold one batch.

    Damage raises, since rewriting would give it a new checksum.
    """
    while position < end:
        first = segment.header_at(position)
        wanted = min(max(chunk_bytes, first.size), end - position) if first else 0
        data = memoryview(segment.file.open().read(position, wanted))
        plain_bytes = measure_sound_batches(data, _SPECIAL)
        size = plain_bytes + measure_sound_batches(data[plain_bytes:], 0)
        if not size:
            raise DamagedSegment(segment.file, position)
        yield Chunk(data[:size], plain_bytes)
        position += size


class Sifter:
    """Collects what is left of a chunk, with one kernel call for each uncompressed stretch."""

    def __init__(self, latest: OffsetMap, sieve: Sieve) -> None:
        self._latest, self._sieve = latest, sieve
        self._waiting: list[Buffer] = []
        self._output: list[Buffer] = []
        self.records_removed = 0

    def sift(self, header: BatchHeader | None, batches: memoryview) -> None:
        if header and header.codec:
            self.keep(self._sift_compressed(header, batches))
        else:
            self._waiting.append(batches)

    def keep(self, batch: Buffer) -> None:
        self._sift_waiting()
        self._output.append(batch)

    def result(self) -> bytes:
        self._sift_waiting()
        return b"".join(self._output)

    def _sift_waiting(self) -> None:
        if self._waiting:
            self._output.append(self._filter(joined(self._waiting)))
            self._waiting.clear()

    def _sift_compressed(self, header: BatchHeader, batch: memoryview) -> Buffer:
        flat = flatten(batch, header)
        left = self._filter(flat)
        if len(left) <= HEADER_SIZE:
            return left
        if is_same(left, flat):
            return batch
        rebuilt = read_header(left)
        payload = compress(header.codec, memoryview(left)[HEADER_SIZE:])
        return assemble(replace(rebuilt, attributes=rebuilt.attributes | header.codec), payload)

    def _filter(self, batches: Buffer) -> bytes:
        left, read, kept = filter_batches(batches, self._latest, self._sieve)
        self.records_removed += read - kept
        return left


def joined(parts: list[Buffer]) -> Buffer:
    return parts[0] if len(parts) == 1 else b"".join(parts)


def is_same(left: bytes, right: Buffer) -> bool:
    return len(left) == len(right) and left.startswith(right)  # `==` on a view goes byte by byte
