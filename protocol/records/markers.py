"""Transaction markers: the control batches that commit or abort a producer's transaction."""

import struct

from msgspec import Struct

from protocol.records.batch import CorruptBatch
from protocol.records.builder import build_batch
from protocol.records.compression import Buffer
from protocol.records.record import Record, read_records

_VERSION = 0
_ABORT, _COMMIT = 0, 1
_KEY = struct.Struct(">hh")  # version, type
_VALUE = struct.Struct(">hi")  # version, coordinator epoch


class Marker(Struct, frozen=True):
    committed: bool
    coordinator_epoch: int


def build_marker(
    producer_id: int, producer_epoch: int, marker: Marker, timestamp: int
) -> bytearray:
    key = _KEY.pack(_VERSION, _COMMIT if marker.committed else _ABORT)
    value = _VALUE.pack(_VERSION, marker.coordinator_epoch)
    return build_batch(
        [Record(key, value, timestamp)],
        producer_id=producer_id,
        producer_epoch=producer_epoch,
        transactional=True,
        control=True,
    )


def read_marker(batch: Buffer) -> Marker | None:
    """None for a control batch that Kafka's cleaner has emptied, or one of another type."""
    record = next(read_records(batch), None)
    if record is None:
        return None
    try:
        _, kind = _KEY.unpack_from(record.key or b"")
        if kind not in (_ABORT, _COMMIT):
            return None
        _, coordinator_epoch = _VALUE.unpack_from(record.value or b"")
    except struct.error:
        raise CorruptBatch("a control record is too short to be a marker") from None
    return Marker(kind == _COMMIT, coordinator_epoch)
