"""The kernel agrees with its Python version on any bytes, and a valid batch can be read."""

import ctypes
from array import array

from msgspec.structs import replace

from protocol.errors import KafkaError
from protocol.records import kernel, python_kernel
from protocol.records.batch import (
    CODEC_MASK,
    CONTROL,
    HEADER_SIZE,
    CorruptBatch,
    flatten,
    has_valid_crc,
    read_header,
    seal,
)
from protocol.records.builder import build_batch
from protocol.records.compression import Codec
from protocol.records.filter_rules import FilterRules
from protocol.records.markers import Marker, build_marker
from protocol.records.record import Record, read_records
from storage.log.validation import validate
from tests.storage.rig import CONFIG, NOW

FILTER_RULES = [
    FilterRules(anchors=array("q")),
    FilterRules(anchors=array("q", [0, 2]), keep_from=3, keep_keyless=False, new_horizon=NOW),
    FilterRules(anchors=array("q", [1]), expired_by=NOW, new_horizon=2**63 - 1),
]
CONFIGS = [
    replace(CONFIG, max_decompressed_message_bytes=1 << 16, **settings)
    for settings in ({}, {"compact": True, "compression_type": "lz4", "log_append_time": True})
]


def seeds():
    records = [
        Record(b"a", b"1", NOW, headers=[("name", b"value"), ("", None)]),
        Record(b"a", None, NOW - 5),
        Record(None, b"", -1),
        Record(b"k" * 70, b"2", NOW + 2**40),
    ]
    yield from (bytes(build_batch(records, codec=codec)) for codec in Codec)
    yield bytes(build_batch([Record(b"key", b"abc" * n, NOW) for n in range(20)], codec=Codec.LZ4))
    yield bytes(build_batch(records[:2]) + build_marker(1, 0, Marker(True, 0), NOW))
    yield bytes(build_batch([Record(b"%d" % (n % 30), b"") for n in range(40)]))


def check(data):
    _compare(data)
    if len(data) >= HEADER_SIZE:
        batch = bytearray(data)
        seal(batch, read_header(batch))  # mutation alone would never get past the length and CRC
        _compare(batch)
        for config in CONFIGS:
            _validate(batch.copy(), config)


def _compare(data):
    # Unlike bytes, this has no spare byte at its end to hide an overrun from AddressSanitizer.
    exact = memoryview((ctypes.c_ubyte * len(data)).from_buffer_copy(data)).cast("B")
    assert _answers(kernel, exact) == _answers(python_kernel, memoryview(data))


def _answers(module, data):
    header = read_header(bytes(data[:HEADER_SIZE]).ljust(HEADER_SIZE, b"\0"))
    count, base = header.record_count, header.base_timestamp
    latest = module.OffsetMap(4096, 4000, b"salt")
    answers = [
        _outcome(module.scan_records, data[HEADER_SIZE:], count, base, 0, NOW, True),
        _outcome(module.measure_sound_batches, data, CONTROL),
        _outcome(module.list_batches, data, CONTROL | CODEC_MASK),
        _outcome(module.find_timestamp, data, NOW, 1),
        _outcome(module.find_timestamp, data, header.max_timestamp, 0),
        filled := _outcome(latest.fill, data, 0, 2**62),
    ]
    if filled is CorruptBatch:
        latest = module.OffsetMap(2, 1, b"")
    else:
        answers.append(module.OffsetMap(32, 20, b"").fill(data, 1, 2**62))
    answers += [_outcome(module.filter_batches, data, latest, rules) for rules in FILTER_RULES]
    outline = _outcome(module.outline_batches, data, 0, 100)  # the kernel's is coarser
    return [*answers, len(latest), outline is CorruptBatch or sum(size for *_, size in outline)]


def _outcome(function, *arguments):
    try:
        return function(*arguments)
    except CorruptBatch:
        return CorruptBatch


def _validate(batch, config):
    try:
        valid = validate(memoryview(batch), config, NOW)
    except KafkaError:
        return
    header = read_header(valid.data)
    assert header == valid.header and has_valid_crc(valid.data)
    records = list(read_records(valid.data))
    assert len(records) == header.record_count == header.last_offset_delta + 1
    assert header.max_timestamp == max(-1, *(record.timestamp for record in records))
    latest = kernel.OffsetMap(2, 1, b"")
    _, read, _ = kernel.filter_batches(flatten(valid.data, header), latest, FILTER_RULES[0])
    assert read == len(records)
