"""Single records. This is the readable, slow way; per-record work in bulk goes to the kernel."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from protocol.records.batch import NO_TIMESTAMP, CorruptBatch, decompress_records, read_header
from protocol.records.compression import Buffer

Header = tuple[str, bytes | None]


class Record(Struct, frozen=True):
    key: bytes | None
    value: bytes | None  # None makes a tombstone
    timestamp: int = NO_TIMESTAMP
    offset: int = 0
    headers: Sequence[Header] = ()


def read_records(batch: Buffer) -> Iterator[Record]:
    """The records as a consumer sees them. Raises a ValueError on damage; ignores the CRC."""
    header = read_header(batch)
    if header.record_count == 0:
        return
    reader = RecordReader(decompress_records(batch, header))
    for _ in range(header.record_count):
        record = reader.record(header.base_offset, header.base_timestamp)
        if header.has_log_append_time:
            record = replace(record, timestamp=header.max_timestamp)
        yield record


def encode_record(record: Record, offset_delta: int, base_timestamp: int) -> bytes:
    parts = [
        b"\0",  # attributes, of which none is defined
        encode_varint(wrap_int64(record.timestamp - base_timestamp)),
        encode_varint(offset_delta),
        _encode_field(record.key),
        _encode_field(record.value),
        encode_varint(len(record.headers)),
    ]
    for name, value in record.headers:
        parts += _encode_field(name.encode()), _encode_field(value)
    return _encode_field(b"".join(parts))


def encode_varint(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    if rest < 0x80:
        return rest.to_bytes()
    encoded = bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def wrap_int64(number: int) -> int:
    """Sums of timestamps overflow as they do in a Java client."""
    return (number + 2**63) % 2**64 - 2**63


def _encode_field(data: bytes | None) -> bytes:
    return encode_varint(-1) if data is None else encode_varint(len(data)) + data


class RecordReader:
    """A cursor over uncompressed records."""

    def __init__(self, data: Buffer) -> None:
        self._data = data
        self.position = 0

    def record(self, base_offset: int, base_timestamp: int) -> Record:
        length = self.varint()
        end = self.position + length
        self.position += 1  # attributes
        timestamp = wrap_int64(base_timestamp + self.varint(64))
        offset = wrap_int64(base_offset + self.varint())
        key, value = self._field(), self._field()
        header_count = self.varint()
        headers = tuple(self._header() for _ in range(header_count))
        if header_count < 0 or self.position != end:
            raise CorruptBatch("a record's fields do not add up to its length")
        return Record(key, value, timestamp, offset, headers)

    def varint(self, bits: int = 32) -> int:
        number = 0
        for shift in range(0, bits, 7):
            if self.position >= len(self._data):
                raise CorruptBatch("the records end inside a number")
            byte = self._data[self.position]
            self.position += 1
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                number &= (1 << bits) - 1
                return (number >> 1) ^ -(number & 1)
        raise CorruptBatch(f"a record holds a number of more than {bits} bits")

    def _field(self) -> bytes | None:
        length = self.varint()
        if length < 0:
            return None
        start = self.position
        self.position += length
        if self.position > len(self._data):
            raise CorruptBatch("the records end inside a key or a value")
        return bytes(self._data[start : self.position])

    def _header(self) -> Header:
        name = self._field()
        if name is None:
            raise CorruptBatch("a record's header has no name")
        return name.decode(errors="replace"), self._field()
