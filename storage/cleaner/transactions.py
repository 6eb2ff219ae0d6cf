"""Which transactional batches were aborted, and which markers still end something."""

from collections.abc import Sequence

from msgspec.structs import replace

from protocol.records.batch import DELETE_HORIZON, BatchHeader, assemble
from protocol.records.compression import Buffer, compress
from protocol.records.record import encode_record, read_records
from storage.reading import aborted_between
from storage.segment import AbortedTransaction, Segment


class Transactions:
    """Is shown the transactional batches of [first, end) in order, across segments and groups."""

    def __init__(self, segments: Sequence[Segment], first: int, end: int) -> None:
        aborts = aborted_between(segments, first, end)
        self._ahead = sorted(aborts, key=lambda abort: abort.first_offset, reverse=True)
        self._aborting: dict[int, AbortedTransaction] = {}  # by producer id
        self._with_data: set[int] = set()  # producers with a batch since their last marker

    def is_aborted(self, header: BatchHeader) -> bool:
        """For a data batch."""
        self._reach(header.base_offset)
        self._with_data.add(header.producer_id)
        return header.producer_id in self._aborting

    def end(self, marker: BatchHeader) -> tuple[bool, AbortedTransaction | None]:
        """Whether any batch of the marker's transaction was shown, and its abort if it is one."""
        self._reach(marker.base_offset)
        had_data = marker.producer_id in self._with_data
        self._with_data.discard(marker.producer_id)
        return had_data, self._aborting.pop(marker.producer_id, None)

    def _reach(self, offset: int) -> None:
        while self._ahead and self._ahead[-1].first_offset <= offset:
            abort = self._ahead.pop()
            if abort.marker_offset >= offset:
                self._aborting[abort.producer_id] = abort


def with_horizon(header: BatchHeader, marker: Buffer, horizon: int) -> bytearray:
    """The marker, stamped with the time from which it may go."""
    records = b"".join(
        encode_record(record, record.offset - header.base_offset, horizon)
        for record in read_records(marker)
    )
    stamped = replace(header, attributes=header.attributes | DELETE_HORIZON, base_timestamp=horizon)
    return assemble(stamped, compress(header.codec, records))
