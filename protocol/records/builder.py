"""Builds the batches that the broker writes on its own account."""

from collections.abc import Sequence
from operator import attrgetter

from protocol.records.batch import (
    CONTROL,
    MAGIC,
    NO_LEADER_EPOCH,
    NO_PRODUCER_EPOCH,
    NO_PRODUCER_ID,
    NO_SEQUENCE,
    TRANSACTIONAL,
    BatchHeader,
    assemble,
)
from protocol.records.compression import Codec, compress
from protocol.records.kernel import encode_records
from protocol.records.record import Record

_timestamp = attrgetter("timestamp")


def build_batch(
    records: Sequence[Record],
    *,
    codec: int = Codec.NONE,
    producer_id: int = NO_PRODUCER_ID,
    producer_epoch: int = NO_PRODUCER_EPOCH,
    base_sequence: int = NO_SEQUENCE,
    transactional: bool = False,
    control: bool = False,
) -> bytearray:
    """A batch as a producer sends it: numbered from 0, whatever offsets the records carry."""
    if not records:
        raise ValueError("a new batch needs at least one record")
    base_timestamp = records[0].timestamp
    header = BatchHeader(
        base_offset=0,
        length=0,
        leader_epoch=NO_LEADER_EPOCH,
        magic=MAGIC,
        crc=0,
        attributes=codec | (TRANSACTIONAL if transactional else 0) | (CONTROL if control else 0),
        last_offset_delta=len(records) - 1,
        base_timestamp=base_timestamp,
        max_timestamp=max(map(_timestamp, records)),
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(records),
    )
    encoded = encode_records(records, base_timestamp)
    return assemble(header, compress(codec, encoded) if codec else encoded)
