"""Our batches against kafka-python's independent reader and writer."""

import random

import pytest
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from msgspec.structs import replace

from protocol.records.batch import (
    CorruptBatch,
    emptied,
    has_valid_crc,
    iter_batches,
    read_header,
)
from protocol.records.builder import build_batch
from protocol.records.compression import Codec
from protocol.records.markers import Marker, build_marker, read_marker
from protocol.records.record import Record, read_records

RECORDS = [
    Record(b"key", b"value" * 30_000, 1_700_000_000_000, 0, (("trace", b"1"), ("né", None))),
    Record(None, b"", 5, 1),
    Record(b"", None, 1_800_000_000_000, 2),
    Record(random.Random(1).randbytes(300), b"last", 1_700_000_000_000, 3),
]


def written_by_kafka_python(codec):
    builder = DefaultRecordBatchBuilder(2, codec, True, 7, 3, 11, batch_size=2**20)
    for r in RECORDS:
        builder.append(r.offset, r.timestamp, r.key, r.value, list(r.headers))
    return builder.build()


@pytest.mark.parametrize("codec", Codec)
def test_kafka_python_reads_what_we_build(codec):
    batch = DefaultRecordBatch(bytes(build_batch(RECORDS, codec=codec)))
    assert batch.validate_crc()
    assert batch.compression_type == codec
    read = [Record(r.key, r.value, r.timestamp, r.offset, tuple(r.headers)) for r in batch]
    assert read == RECORDS


@pytest.mark.parametrize("codec", Codec)
def test_we_read_what_kafka_python_builds(codec):
    batch = written_by_kafka_python(codec)
    header = read_header(batch)
    assert has_valid_crc(batch)
    assert (header.codec, header.size, header.is_transactional) == (codec, len(batch), True)
    assert (header.producer_id, header.producer_epoch, header.last_sequence) == (7, 3, 14)
    assert list(read_records(batch)) == RECORDS


def test_an_uncompressed_batch_has_the_same_bytes_as_kafka_pythons():
    ours = build_batch(
        RECORDS, producer_id=7, producer_epoch=3, base_sequence=11, transactional=True
    )
    assert ours[16:] == written_by_kafka_python(Codec.NONE)[16:]  # it sends leader epoch 0


def test_the_last_sequence_wraps_to_zero():
    header = read_header(build_batch(RECORDS, producer_id=1, base_sequence=2**31 - 2))
    assert header.last_sequence == 1
    assert replace(header, base_sequence=-1).last_sequence == -1


def test_iteration_leaves_out_a_trailing_fragment():
    batch = build_batch(RECORDS[1:])
    for cut in (1, 12, len(batch) - 1):
        assert list(iter_batches(batch * 2 + batch[:cut])) == [batch, batch]


def test_iteration_refuses_an_impossible_length():
    with pytest.raises(CorruptBatch, match="size of 12 bytes"):
        list(iter_batches(bytes(100)))


@pytest.mark.parametrize("committed", [True, False])
def test_a_marker_has_kafkas_layout(committed):
    batch = build_marker(9, 2, Marker(committed, 6), 1000)
    header = read_header(batch)
    assert (len(batch), header.attributes, header.base_sequence) == (78, 0x30, -1)
    (record,) = DefaultRecordBatch(bytes(batch))
    assert (record.key, record.value) == (bytes([0, 0, 0, committed]), bytes([0, 0, 0, 0, 0, 6]))
    assert read_marker(batch) == Marker(committed, 6)
    assert read_marker(emptied(header)) is None
