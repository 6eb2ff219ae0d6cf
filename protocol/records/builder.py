"""Builds the batches that the broker writes on its own account."""

from collections.abc import Sequence

from protocol.records.batch import (
    CONTROL,
    HEADER_SIZE,
    NO_PRODUCER_EPOCH,
    NO_PRODUCER_ID,
    NO_SEQUENCE,
    TRANSACTIONAL,
    assemble,
    read_header,
)
from protocol.records.compression import Codec, compress
from protocol.records.kernel import encode_batch
from protocol.records.record import Record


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
    attributes = (TRANSACTIONAL if transactional else 0) | (CONTROL if control else 0)
    batch = encode_batch(records, attributes, producer_id, producer_epoch, base_sequence)
    if not codec:
        return batch
    header = read_header(batch)
    header.attributes |= codec
    return assemble(header, compress(codec, memoryview(batch)[HEADER_SIZE:]))
