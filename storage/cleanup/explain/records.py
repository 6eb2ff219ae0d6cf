"""Finding single records in snapshots of a log's segments. Call these on a thread."""

from array import array
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from msgspec import Struct

from protocol.records.batch import INT64_MAX, BatchHeader, iter_batches, read_header
from protocol.records.compression import Buffer
from protocol.records.filter_rules import FilterRules
from protocol.records.kernel import filter_batches
from protocol.records.record import Record, read_records
from storage.cleanup.cleaner.chunks import Piece, decompressed, split
from storage.cleanup.cleaner.erasure import Fingerprint
from storage.cleanup.cleaner.pace import Pace
from storage.cleanup.cleaner.transactions import Transactions
from storage.segment.checking import sound_chunks
from storage.segment.reading import read_batches
from storage.segment.seek import slot_of
from storage.segment.segment import Segment


class Sighting(Struct, frozen=True, kw_only=True):
    offset: int
    timestamp: int
    value_size: int | None
    horizon_ms: int | None  # its batch's
    producer_id: int
    aborted: bool
    undecided: bool  # its transaction is open


def find_key(
    segments: Sequence[Segment],
    key: bytes,
    open_transactions: Mapping[int, int],
    limit: int,
    pace: Pace,
) -> tuple[list[Sighting], int]:
    """The key's latest records, up to `limit` and oldest first, and how many there are in all."""
    found: deque[Sighting] = deque(maxlen=limit)
    count = 0
    for header, record, aborted in _records_of_key(segments, key, pace):
        count += 1
        found.append(
            Sighting(
                offset=record.offset,
                timestamp=record.timestamp,
                value_size=None if record.value is None else len(record.value),
                horizon_ms=header.delete_horizon,
                producer_id=header.producer_id,
                aborted=aborted,
                undecided=record.offset >= open_transactions.get(header.producer_id, INT64_MAX),
            )
        )
    return list(found), count


def _records_of_key(
    segments: Sequence[Segment], key: bytes, pace: Pace
) -> Iterator[tuple[BatchHeader, Record, bool]]:
    end_offset = segments[-1].next_offset
    transactions = Transactions(segments, 0, end_offset)
    latest, rules = Fingerprint.of(key).superseded_at(end_offset), FilterRules(anchors=array("q"))

    def holds_key(batches: Buffer) -> bool:
        _, read, kept = filter_batches(batches, latest, rules)
        return kept < read

    for segment in segments:
        for chunk in sound_chunks(segment, 0, segment.size):
            pace.spend(0)
            for piece, batches in split(chunk, transactions.spots(chunk, [])):
                flat = batches if piece is Piece.UNCOMPRESSED else decompressed(batches)
                for batch in filter(holds_key, iter_batches(flat) if holds_key(flat) else ()):
                    header, aborted = read_header(batch), piece is Piece.ABORTED
                    yield from ((header, r, aborted) for r in read_records(batch) if r.key == key)


def youngest_in_batch(segments: Sequence[Segment], last_offset: int) -> int:
    """The offset of the record with the largest timestamp in the batch that ends there."""
    slot = slot_of(segments, last_offset)
    batches = islice(read_batches(segments[slot : slot + 1], last_offset, last_offset + 1), 1)
    records = (record for batch in batches for record in read_records(batch))
    youngest = max(records, key=lambda record: record.timestamp, default=None)
    return youngest.offset if youngest else last_offset
