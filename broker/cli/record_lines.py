"""Which records `consume` prints, and how each becomes a line."""

import re
from collections.abc import Callable, Iterable, Sequence
from string import Formatter
from typing import Any

import click
from msgspec import Raw, Struct

from broker.cli.clients.reading import Consumed
from broker.cli.output import bytes_text, json_lines, time_text
from broker.cli.record_json import record_fields
from protocol.records.record import Header

Layout = Callable[[str, int, list[Consumed]], str]  # a partition's records, as whole lines

DEFAULT_FORMAT = "{partition}\t{offset}\t{key}\t{value}"
_PRINTABLE_ASCII = bytes(range(0x20, 0x7F))

# Each gives a column, so that a record costs only what the format asks for.
_COLUMNS: dict[str, Callable[[str, int, list[Consumed]], Iterable[object]]] = {
    "topic": lambda topic, _, records: [topic] * len(records),
    "partition": lambda _, index, records: [index] * len(records),
    "offset": lambda _t, _p, records: [each.offset for each in records],
    "timestamp": lambda _t, _p, records: [each.timestamp for each in records],
    "time": lambda _t, _p, records: [time_text(each.timestamp) for each in records],
    "key": lambda _t, _p, records: _texts([each.key for each in records]),
    "value": lambda _t, _p, records: _texts([each.value for each in records]),
    "headers": lambda _t, _p, records: [_headers_text(each) for each in records],
}
FIELDS = ", ".join(f"{{{name}}}" for name in _COLUMNS)


class Decoded(Struct):
    """A `Consumed` whose key and value are JSON text, where a schema could decode them."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header]
    stored: Consumed


def decoded(
    decode: Callable[[bytes | None], bytes | None], records: list[Consumed]
) -> list[Consumed]:
    return [
        Decoded(
            r.offset, r.timestamp, decode(r.key) or r.key, decode(r.value) or r.value, r.headers, r
        )
        for r in records
    ]


class Filter(Struct, frozen=True):
    since: int | None = None
    until: int | None = None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()  # None stands for any value
    pattern: re.Pattern[str] | None = None

    def select(self, records: list[Consumed]) -> list[Consumed]:
        if self.since is not None:
            records = [each for each in records if each.timestamp >= self.since]
        if self.until is not None:
            records = [each for each in records if each.timestamp < self.until]
        if self.key is not None:
            records = [
                each
                for each in records
                if each.key == self.key or (type(each) is Decoded and each.stored.key == self.key)
            ]
        for name, value in self.headers:
            records = [
                each
                for each in records
                if any(found == name and value in (None, data) for found, data in each.headers)
            ]
        if self.pattern:
            search = self.pattern.search
            records = [
                each
                for each in records
                if each.value is not None and search(each.value.decode(errors="replace"))
            ]
        return records


def as_json_lines(topic: str, partition: int, records: list[Consumed]) -> str:
    return json_lines(
        {
            "topic": topic,
            "partition": partition,
            "offset": each.offset,
            "timestamp": each.timestamp,
            **(
                _decoded_fields(each)
                if type(each) is Decoded
                else record_fields(each.key, each.value, each.headers)
            ),
        }
        for each in records
    )


def _decoded_fields(record: Decoded) -> dict[str, object]:
    """Beside the stored bytes, so that the line still loses nothing."""
    stored = record.stored
    fields = record_fields(stored.key, stored.value, stored.headers)
    for name in ("key", "value"):
        if (text := getattr(record, name)) != getattr(stored, name):
            fields[f"{name}_decoded"] = Raw(text)
    return fields


def formatted(template: str) -> Layout:
    r"""`template` has fields as for `str.format`, and may spell a tab `\t` and a new line `\n`."""
    template = template.replace(r"\t", "\t").replace(r"\n", "\n").removesuffix("\n")
    columns, numbered = list[Any](), ""
    try:
        for text, name, spec, _ in Formatter().parse(template):
            numbered += text.replace("{", "{{").replace("}", "}}")
            if name is not None:
                columns.append(_COLUMNS[name])
                format(0 if name in ("partition", "offset", "timestamp") else "", spec or "")
                numbered += f"{{:{spec}}}"
    except (KeyError, ValueError):
        columns = []
    if not columns:
        raise click.UsageError(f"--format takes text with some of {FIELDS}. Write {{{{ for {{.")
    line = f"{numbered}\n".format
    return lambda *at: "".join(map(line, *(column(*at) for column in columns)))


def _texts(column: list[bytes | None]) -> Iterable[str]:
    """Most columns have nothing to escape, which one look at all their bytes shows."""
    present = [b"null" if each is None else each for each in column]
    is_plain = not b"".join(present).translate(None, _PRINTABLE_ASCII)
    return map(bytes.decode if is_plain else bytes_text, present)


def _headers_text(record: Consumed) -> str:
    return ",".join(f"{bytes_text(n.encode())}={bytes_text(data)}" for n, data in record.headers)
