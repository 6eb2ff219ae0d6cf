"""Record batches, written and read by kafka-python and so independent of the broker's code."""

import struct
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.util import calc_crc32c

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")  # in the order of their ids

# Header fields that `patched` can overwrite: position and format.
_FIELDS = {
    "base_offset": (0, ">q"),
    "length": (8, ">i"),
    "magic": (16, ">b"),
    "attributes": (21, ">h"),
    "last_offset_delta": (23, ">i"),
    "max_timestamp": (35, ">q"),
    "producer_id": (43, ">q"),
    "producer_epoch": (51, ">h"),
    "count": (57, ">i"),
}


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    timestamp: int | None = None  # None: now
    headers: Sequence[tuple[str, bytes | None]] = ()
    offset: int = -1  # set when read


@dataclass(frozen=True)
class Batch:
    data: bytes
    header: DefaultRecordBatch  # base_offset, last_offset, producer_id, is_control_batch...
    codec: str
    records: list[Record]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def batch(
    *records: Record | bytes,
    timestamp: int | None = None,
    codec: str = "none",
    producer_id: int = -1,
    producer_epoch: int = -1,
    base_sequence: int = -1,
    transactional: bool = False,
) -> bytes:
    """Plain bytes stand for a value with no key; `timestamp` dates the records that have none."""
    builder = DefaultRecordBatchBuilder(
        2, CODECS.index(codec), transactional, producer_id, producer_epoch, base_sequence, 2**31
    )
    default_time = now_ms() if timestamp is None else timestamp
    for offset, item in enumerate(records):
        record = item if isinstance(item, Record) else Record(None, item)
        created = default_time if record.timestamp is None else record.timestamp
        builder.append(offset, created, record.key, record.value, record.headers)
    built = bytes(builder.build())
    assert CODECS[built[22] & 7] == codec, "kafka-python compresses only records that shrink"
    return built


def patched(data: bytes, **fields: int) -> bytes:
    """The batch with some header fields overwritten, and a CRC that matches."""
    buffer = bytearray(data)
    for name, value in fields.items():
        position, layout = _FIELDS[name]
        struct.pack_into(layout, buffer, position, value)
    struct.pack_into(">I", buffer, 17, calc_crc32c(bytes(buffer[21:])))
    return bytes(buffer)


def read_batches(data: bytes | memoryview) -> list[Batch]:
    """The whole batches in a reply or a segment, CRCs checked. A cut-off last one is ignored."""
    batches = []
    position = 0
    while position + 12 <= len(data):
        end = position + 12 + struct.unpack_from(">i", data, position + 8)[0]
        if end > len(data):
            break
        batches.append(_read_batch(bytes(data[position:end])))
        position = end
    return batches


def _read_batch(data: bytes) -> Batch:
    header = DefaultRecordBatch(data)
    assert header.validate_crc(), f"the batch at offset {header.base_offset} has a wrong CRC"
    records = [Record(r.key, r.value, r.timestamp, tuple(r.headers), r.offset) for r in header]
    return Batch(data, header, CODECS[header.compression_type], records)


def records_of(batches: Iterable[Batch]) -> list[Record]:
    """Every record but transaction markers."""
    return [r for each in batches if not each.header.is_control_batch for r in each.records]
