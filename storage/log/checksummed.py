"""The format of the small files that Kafka does not have: a line of JSON, then its CRC-32C."""

from typing import TypeVar

import msgspec

from protocol.records.batch import crc32c

T = TypeVar("T")


def format_checksummed(value: object) -> bytes:
    line = msgspec.json.encode(value)
    return b"%s\n%08x\n" % (line, crc32c(line))


def parse_checksummed(content: bytes, kind: type[T]) -> T:
    """Raises ValueError if the file is damaged."""
    line, _, crc = content.partition(b"\n")
    if crc != b"%08x\n" % crc32c(line):
        raise ValueError("its CRC is wrong")
    return msgspec.json.decode(line, type=kind)
