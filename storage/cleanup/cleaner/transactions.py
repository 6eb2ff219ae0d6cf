"""Which transactional batches were aborted, and which markers still end something."""

from collections.abc import Sequence

from msgspec.structs import replace

from protocol.records.batch import (
    CODEC_MASK,
    CONTROL,
    DELETE_HORIZON,
    TRANSACTIONAL,
    BatchHeader,
    assemble,
)
from protocol.records.compression import Buffer, compress
from protocol.records.kernel import list_batches
from protocol.records.record import encode_record, read_records
from storage.cleanup.cleaner.chunks import Piece, Spot
from storage.segment.reading import aborted_between
from storage.segment.segment import AbortedTransaction, Segment

_NOT_PLAIN = CODEC_MASK | TRANSACTIONAL | CONTROL


class Transactions:
    """Is shown the chunks of [first, end) in order, across segments and groups."""

    def __init__(self, segments: Sequence[Segment], first: int, end: int) -> None:
        aborts = aborted_between(segments, first, end)
        self._ahead = sorted(aborts, key=lambda abort: abort.first_offset, reverse=True)
        self._aborting: dict[int, AbortedTransaction] = {}  # by producer id
        self._with_data: set[int] = set()  # producers with a batch since their last marker

    def spots(self, chunk: memoryview, ended: list[AbortedTransaction]) -> list[Spot]:
        """The batches that the kernel cannot take as they are.

        Adds to `ended` each abort whose marker is here and whose data has been shown.
        """
        ahead, aborting, with_data = self._ahead, self._aborting, self._with_data
        spots = []
        for start, end, attributes, producer_id, offset in list_batches(chunk, _NOT_PLAIN):
            while ahead and ahead[-1].first_offset <= offset:
                reached = ahead.pop()
                if reached.marker_offset >= offset:
                    aborting[reached.producer_id] = reached
            if attributes & CONTROL:
                abort = aborting.pop(producer_id, None)
                if producer_id not in with_data:
                    spots.append((start, end, Piece.SPENT_MARKER))
                    continue
                with_data.remove(producer_id)
                if abort:
                    ended.append(abort)
            elif attributes & TRANSACTIONAL:
                with_data.add(producer_id)
                if producer_id in aborting:
                    spots.append((start, end, Piece.ABORTED))
                    continue
            if attributes & CODEC_MASK:
                spots.append((start, end, Piece.COMPRESSED))
        return spots


def with_horizon(header: BatchHeader, marker: Buffer, horizon: int) -> bytearray:
    """The marker, stamped with the time from which it may go."""
    records = b"".join(
        encode_record(record, record.offset - header.base_offset, horizon)
        for record in read_records(marker)
    )
    stamped = replace(header, attributes=header.attributes | DELETE_HORIZON, base_timestamp=horizon)
    return assemble(stamped, compress(header.codec, records))
