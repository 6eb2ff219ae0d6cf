"""Which records a search wants. All of this runs on a thread."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from protocol.records.batch import BatchHeader, flatten
from protocol.records.record import Record, read_records

if TYPE_CHECKING:
    from broker.registry.decoding import Decoder


class Criteria(Struct, frozen=True, kw_only=True):
    key: bytes | None = None
    contains: str = ""  # in the value
    ignore_case: bool = False  # for `contains`
    header: str | None = None  # NAME or NAME=VALUE
    since: int | None = None
    until: int | None = None
    decoder: "Decoder | None" = None  # with it, `key` and `contains` go by what is decoded

    def select(self, batch: memoryview, header: BatchHeader) -> tuple[Iterator[Record], int]:
        """The batch's records that match, and how many bytes had to be looked at."""
        if self.since is not None and header.max_timestamp < self.since:
            return iter(()), len(batch)
        plain = bytes(flatten(batch, header))
        # Most batches of a search hold no match, which shows without parsing their records.
        header_name = (self.header or "").partition("=")[0].encode()
        decodes = self.decoder and self.decoder.has_schemas
        may_match = decodes or ((self.key or b"") in plain and self._has_text(plain))
        if may_match and header_name in plain:
            return filter(self._matches, read_records(plain)), len(plain)
        return iter(()), len(plain)

    def _matches(self, record: Record) -> bool:
        return (
            (self.key in (None, record.key) or self.key == self._shown(record.key))
            and (self.since is None or record.timestamp >= self.since)
            and (self.until is None or record.timestamp <= self.until)
            and (self.header is None or self._has_header(record, self.header))
            and (not self.contains or self._has_text(self._shown(record.value) or b""))
        )

    def _shown(self, data: bytes | None) -> bytes | None:
        return self.decoder.text(data) if self.decoder else data

    def _has_text(self, data: bytes) -> bool:
        if self.ignore_case and self.contains:
            return self.contains.casefold() in data.decode(errors="replace").casefold()
        return self.contains.encode() in data

    @staticmethod
    def _has_header(record: Record, wanted: str) -> bool:
        name, has_value, value = wanted.partition("=")
        return any(
            each == name and (not has_value or data == value.encode())
            for each, data in record.headers
        )
