"""The loops over a batch's records, in plain Python. The compiled ones are tested against these.

Wherever `batches` is taken, it is any number of whole, uncompressed batches (see `flatten`).
Bytes that do not parse raise CorruptBatch.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from hashlib import md5

from msgspec.structs import replace

from protocol.records.batch import (
    CODEC_MASK,
    DELETE_HORIZON,
    HEADER_SIZE,
    MAGIC,
    MAGIC_POSITION,
    NO_LEADER_EPOCH,
    NO_TIMESTAMP,
    PREFIX_SIZE,
    TRANSACTIONAL,
    BatchHeader,
    CorruptBatch,
    assemble,
    emptied,
    has_valid_crc,
    read_header,
)
from protocol.records.compression import Buffer
from protocol.records.filter_rules import SLOT_BYTES, FilterRules
from protocol.records.record import Record, RecordReader, encode_record, encode_varint, wrap_int64

_MAX_MISFITS = 1000
_MAX_SALT_BYTES = 16


def scan_records(
    records: Buffer, count: int, base_timestamp: int, earliest: int, latest: int, keyed: bool
) -> tuple[int, bool, list[int], list[int]]:
    """Checks that `records` is exactly `count` well-formed records.

    Returns their largest timestamp; whether their offset deltas are 0, 1, 2...; the indexes of
    those without a key, if `keyed`; and the indexes of the others whose timestamp lies outside
    [earliest, latest]. Each list stops at a thousand.
    """
    max_timestamp, in_order = NO_TIMESTAMP, True
    keyless: list[int] = []
    untimely: list[int] = []
    for index, (record, _) in enumerate(_parse(memoryview(records), count, 0, base_timestamp)):
        max_timestamp = max(max_timestamp, record.timestamp)
        in_order &= record.offset == index
        if keyed and record.key is None:
            keyless.append(index)
        elif not earliest <= record.timestamp <= latest and record.timestamp != NO_TIMESTAMP:
            untimely.append(index)
    return max_timestamp, in_order, keyless[:_MAX_MISFITS], untimely[:_MAX_MISFITS]


def stamp(batch: bytearray | memoryview, base_offset: int, leader_epoch: int) -> None:
    """Sets the two fields that a log assigns. The CRC covers neither."""
    if len(batch) < HEADER_SIZE:
        raise CorruptBatch("the batch is shorter than its header")
    batch[:8] = base_offset.to_bytes(8, signed=True)
    batch[PREFIX_SIZE:MAGIC_POSITION] = leader_epoch.to_bytes(4, signed=True)


def header_if_valid(batch: Buffer, earliest: int, latest: int, keyed: bool) -> BatchHeader | None:
    """None unless this is one batch from a producer, with nothing to refuse or correct in it.

    Compressed records are not looked at.
    """
    if len(batch) < HEADER_SIZE:
        return None
    header = read_header(batch)
    if (
        (header.size, header.magic) != (len(batch), MAGIC)
        or header.attributes & ~(TRANSACTIONAL | CODEC_MASK)
        or not header.base_offset == 0 < header.record_count == header.next_offset
        or header.base_sequence < 0 <= header.producer_id
        or not has_valid_crc(batch)
    ):
        return None
    if header.codec:
        return header
    try:
        max_timestamp, _, keyless, untimely = scan_records(
            batch[HEADER_SIZE:], header.record_count, header.base_timestamp, earliest, latest, keyed
        )
    except CorruptBatch:
        return None
    return None if keyless or untimely or max_timestamp != header.max_timestamp else header


def encode_records(records: Iterable[Record], base_timestamp: int) -> Buffer:
    """Back to back, and numbered from 0."""
    encoded = bytearray()
    for delta, record in enumerate(records):
        encoded += encode_record(record, delta, base_timestamp)
    return encoded


def encode_batch(
    records: Sequence[Record], attributes: int, producer_id: int, epoch: int, sequence: int
) -> bytearray:
    """A sealed batch of one record or more, numbered from 0 and not compressed."""
    header = BatchHeader(
        base_offset=0,
        length=0,
        leader_epoch=NO_LEADER_EPOCH,
        magic=MAGIC,
        crc=0,
        attributes=attributes,
        last_offset_delta=len(records) - 1,
        base_timestamp=records[0].timestamp,
        max_timestamp=max(record.timestamp for record in records),
        producer_id=producer_id,
        producer_epoch=epoch,
        base_sequence=sequence,
        record_count=len(records),
    )
    return assemble(header, encode_records(records, header.base_timestamp))


def measure_sound_batches(batches: Buffer, stop_at: int) -> int:
    """The bytes before the first batch that is partial, damaged, or has a `stop_at` attribute."""
    view = memoryview(batches)
    position = 0
    while len(view) - position >= HEADER_SIZE:
        header = read_header(view, position)
        if (
            not HEADER_SIZE <= header.size <= len(view) - position
            or header.magic != MAGIC
            or header.attributes & stop_at
            or not has_valid_crc(view[position : position + header.size])
        ):
            break
        position += header.size
    return position


def find_timestamp(batches: Buffer, target: int, min_offset: int) -> tuple[int, int] | None:
    """The offset and timestamp of the first record at or past both `target` and `min_offset`."""
    for header, batch in _split(batches):
        if header.max_timestamp < target:
            continue
        for record, _ in _records_of(header, batch):
            if record.timestamp >= target and record.offset >= min_offset:
                return record.offset, record.timestamp
    return None


class OffsetMap:
    """The latest offset of each key, which is known only by the MD5 of the salt and the key.

    It starts small and grows with its keys, up to `max_slots`. One thread may use it at a time.
    """

    def __init__(self, max_slots: int, max_keys: int, salt: bytes) -> None:
        if not 0 < max_keys < max_slots < 2**31 or len(salt) > _MAX_SALT_BYTES:
            raise ValueError("an offset map needs more slots than keys, and a short salt")
        self._max_keys = max_keys
        self._salt = salt
        self._offsets: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._offsets)

    @property
    def size_bytes(self) -> int:
        """What its slots take. Here, without the spare ones and Python's own overhead."""
        return len(self) * SLOT_BYTES

    def get(self, key: bytes) -> int:
        """-1 for a key that it does not hold."""
        return self._offsets.get(self._digest(key), -1)

    def put_digest(self, digest: bytes, offset: int) -> None:
        """Gives an empty map a key of which only the digest is known."""
        if len(digest) != 16 or self._offsets or not 0 <= offset < 2**63 - 1:
            raise ValueError("only an empty offset map takes a digest, with an offset")
        self._offsets[digest] = offset

    def fill(self, batches: Buffer, start_offset: int, end_offset: int) -> tuple[int, bool]:
        """Takes in the keyed records of [start_offset, end_offset), other than control records.

        Returns the last offset covered, or -1, and whether it stopped there for lack of room.
        The kernel reads ahead, and so may raise for damage a few records past that point.
        """
        covered = -1
        for header, batch in _split(batches):
            for record, _ in () if header.is_control else _records_of(header, batch):
                if record.key is None or not max(start_offset, 0) <= record.offset < end_offset:
                    continue
                if len(self) == self._max_keys:
                    return covered, True
                self._offsets[self._digest(record.key)] = record.offset
                covered = max(covered, record.offset)
            covered = max(covered, wrap_int64(header.last_offset))
        return covered, False

    def _digest(self, key: bytes) -> bytes:
        return md5(self._salt + key, usedforsecurity=False).digest()


def filter_batches(
    batches: Buffer, latest: OffsetMap, rules: FilterRules
) -> tuple[bytes, int, int]:
    """Returns what is left of the batches, and how many records were read and kept.

    A batch that needs no change is copied byte for byte. So is a control batch, uncounted.
    """
    output = bytearray()
    records_read = records_kept = 0
    for header, batch in _split(batches):
        if header.is_control:
            output += batch
            continue
        kept = [
            (record, encoded)
            for record, encoded in _records_of(header, batch)
            if _survives(record, header, latest, rules)
        ]
        records_read += header.record_count
        records_kept += len(kept)
        has_tombstone = any(record.value is None for record, _ in kept)
        if has_tombstone and header.delete_horizon is None and rules.new_horizon >= 0:
            header.attributes |= DELETE_HORIZON
            header.base_timestamp = rules.new_horizon
            output += _rebuild(header, kept)
        elif kept:
            output += batch if len(kept) == header.record_count else _rebuild(header, kept)
        elif _is_anchor(rules, wrap_int64(header.last_offset)):
            output += emptied(header)
    return bytes(output), records_read, records_kept


def outline_batches(
    batches: Buffer, unindexed_bytes: int, interval: int
) -> list[tuple[int, int, int]]:
    """The last offset, largest timestamp and size of each batch, compressed or not.

    The kernel merges neighbours wherever a segment's indexes come out the same: they have an
    entry after every `interval` bytes, and `unindexed_bytes` have passed since the last one.
    """
    return [(wrap_int64(h.last_offset), h.max_timestamp, h.size) for _, h in _headers(batches)]


def list_batches(batches: Buffer, attributes: int) -> list[tuple[int, int, int, int, int]]:
    """Each batch, compressed or not, that has any of these attributes.

    Gives its start, end, attributes, producer id and base offset.
    """
    return [
        (start, start + h.size, h.attributes & 0xFFFF, h.producer_id, h.base_offset)
        for start, h in _headers(batches)
        if h.attributes & attributes
    ]


def _headers(batches: Buffer) -> Iterator[tuple[int, BatchHeader]]:
    position = 0
    while left := len(batches) - position:
        header = read_header(batches, position) if left >= HEADER_SIZE else None
        if header is None or not HEADER_SIZE <= header.size <= left:
            raise CorruptBatch("the bytes are not a whole batch")
        yield position, header
        position += header.size


def _survives(record: Record, header: BatchHeader, latest: OffsetMap, rules: FilterRules) -> bool:
    if record.offset >= rules.keep_from:
        return True
    if record.key is None:
        return rules.keep_keyless
    if record.offset < latest.get(record.key):
        return False
    horizon = header.delete_horizon
    return record.value is not None or horizon is None or horizon > rules.expired_by


def _is_anchor(rules: FilterRules, offset: int) -> bool:
    index = bisect_left(rules.anchors, offset)
    return offset in rules.anchors[index : index + 1]


def _rebuild(header: BatchHeader, kept: list[tuple[Record, memoryview]]) -> bytearray:
    if header.delete_horizon is None:
        header.base_timestamp = kept[0][0].timestamp
    header.max_timestamp = max(NO_TIMESTAMP, *(record.timestamp for record, _ in kept))
    header.record_count = len(kept)
    payload = bytearray()
    for record, encoded in kept:
        reader = RecordReader(encoded)
        reader.varint()  # the length
        reader.position += 1  # the attributes
        reader.varint(64)  # the old timestamp delta
        delta = encode_varint(wrap_int64(record.timestamp - header.base_timestamp))
        body = b"\0" + delta + encoded[reader.position :]
        payload += encode_varint(len(body)) + body
    return assemble(header, payload)


def _split(batches: Buffer) -> Iterator[tuple[BatchHeader, memoryview]]:
    rest = memoryview(batches)
    while rest:
        if len(rest) < HEADER_SIZE:
            raise CorruptBatch("the bytes end inside a batch's header")
        header = read_header(rest)
        if not HEADER_SIZE <= header.size <= len(rest) or header.record_count < 0 or header.codec:
            raise CorruptBatch("the bytes are not a whole, uncompressed batch")
        batch, rest = rest[: header.size], rest[header.size :]
        yield header, batch  # the caller may change the header


def _records_of(header: BatchHeader, batch: memoryview) -> Iterator[tuple[Record, memoryview]]:
    for record, encoded in _parse(
        batch[HEADER_SIZE:], header.record_count, header.base_offset, header.base_timestamp
    ):
        if header.has_log_append_time:
            record = replace(record, timestamp=header.max_timestamp)
        yield record, encoded


def _parse(
    records: memoryview, count: int, base_offset: int, base_timestamp: int
) -> Iterator[tuple[Record, memoryview]]:
    reader = RecordReader(records)
    for _ in range(count):
        start = reader.position
        yield reader.record(base_offset, base_timestamp), records[start : reader.position]
    if count < 0 or reader.position != len(records):
        raise CorruptBatch("the records do not fill their batch exactly")
