"""Builds the batches that the broker writes on its own account."""

from collections.abc import Sequence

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
from protocol.records.record import Record, encode_record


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
        max_timestamp=max(record.timestamp for record in records),
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        base_sequence=base_sequence,
        record_count=len(records),
    )
    encoded = (encode_record(record, delta, base_timestamp) for delta, record in enumerate(records))
    return assemble(header, compress(codec, b"".join(encoded)))
