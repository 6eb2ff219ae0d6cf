"""A record as a line of JSON, which `consume` and `dump` write and `produce` reads.

Bytes that are UTF-8 go under the field's name, and any others under the name with `_base64`.
"""

import re
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from broker.cli.arguments import base64_of
from protocol.records.record import Header, Record

_NOT_AN_OBJECT = "it is not one JSON object. `jq -c` prints each on a line of its own"


def record_fields(
    key: bytes | None, value: bytes | None, headers: Iterable[Header]
) -> dict[str, object]:
    listed = [{"name": name, **_field("value", data)} for name, data in headers] if headers else []
    return {**_field("key", key), **_field("value", value), "headers": listed}


def _field(name: str, data: bytes | None) -> dict[str, str | None]:
    try:
        return {name: None if data is None else data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64_of(data)}


class _Header(Struct, forbid_unknown_fields=True):
    name: str
    value: str | None = None
    value_base64: bytes | None = None


class _Line(Struct, forbid_unknown_fields=True):  # a misspelt "value" would write a tombstone
    key: str | None = None
    key_base64: bytes | None = None
    value: str | None = None
    value_base64: bytes | None = None
    headers: list[_Header] = []
    timestamp: int = -1
    # Where a consumed record came from, which is not where it goes.
    topic: str = ""
    partition: int = 0
    offset: int = 0
    # What a schema made of the bytes, which are what is written.
    key_decoded: object = None
    value_decoded: object = None


def parse_record(line: bytes) -> Record:
    """Raises ValueError."""
    try:
        given = msgspec.json.decode(line, type=_Line)
    except msgspec.ValidationError as error:
        raise ValueError(_problem(str(error))) from None
    except UnicodeError:
        raise ValueError("it is not UTF-8. Save the file as UTF-8") from None
    except (msgspec.DecodeError, RecursionError):
        raise ValueError(_NOT_AN_OBJECT) from None
    if given == _Line() and not {"key", "value"} & msgspec.json.decode(line).keys():
        raise ValueError("it has no key, value or headers")
    if given.value_decoded is not None and given.value is None and given.value_base64 is None:
        raise ValueError("it has only value_decoded. To encode JSON, give it alone with --subject")
    if given.timestamp >= 2**63:
        raise ValueError("the timestamp is too large")
    return Record(
        _either(given.key, given.key_base64),
        _either(given.value, given.value_base64),
        given.timestamp,
        headers=[(each.name, _either(each.value, each.value_base64)) for each in given.headers],
    )


def _problem(message: str) -> str:
    """In place of msgspec's message, which has the names that are needed."""
    if unknown := re.search("unknown field `(.*?)`", message):
        return f"a record has no field {unknown[1]!r}, only key, value, headers and timestamp"
    if not (place := re.search(r"at `\$\.(\w+)", message)):
        return _NOT_AN_OBJECT
    if place[1] == "headers":
        return 'headers must be a list such as [{"name": "a", "value": "b"}]'
    if place[1] in ("timestamp", "partition", "offset"):
        return f"{place[1]} must be a whole number"
    return f"{place[1]} must be {'base64' if place[1].endswith('base64') else 'text'} in quotes"


def _either(text: str | None, data: bytes | None) -> bytes | None:
    return data if text is None else text.encode()
