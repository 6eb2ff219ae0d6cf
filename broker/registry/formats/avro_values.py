"""Avro's binary encoding, from JSON values and back.

A union's value stands alone, without the name of its branch. Bytes are a character each, as in
Avro's defaults. Dates, times, decimals and floats that are not finite are text.
"""

import io
import json
import math
import struct
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from avro.errors import AvroException
from avro.io import BinaryDecoder, DatumReader

from broker.registry.formats.schema import Invalid, Steps, as_invalid, dump_json
from protocol.records.record import encode_varint as _long

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"millis": timedelta(milliseconds=1), "micros": timedelta(microseconds=1)}
_MAX_DECIMAL_DIGITS = 1000


class _Reader(DatumReader):
    def __init__(self, schema: Any, size: int) -> None:
        super().__init__(schema)
        self._steps = Steps(1000 + 20 * size)  # an array of nulls can be endless in a few bytes

    def read_data(self, writers_schema: Any, _readers_schema: Any, decoder: Any) -> object:
        self._steps.take()
        if writers_schema.type == "union":  # the library would take the first branch that is alike
            index = decoder.read_long()
            if not 0 <= index < len(writers_schema.schemas):
                raise Invalid(f"a union has no branch {index}")
            return self.read_data(writers_schema.schemas[index], None, decoder)
        value = super().read_data(writers_schema, writers_schema, decoder)
        if isinstance(value, bytes):
            return value.decode("latin-1")
        if isinstance(value, float) and not math.isfinite(value):
            return json.dumps(value)
        if isinstance(value, date | time):
            return value.isoformat()
        return str(value) if isinstance(value, Decimal) else value


def decode(schema: Any, payload: bytes) -> object:
    source = io.BytesIO(payload)
    with as_invalid(AvroException, ValueError, TypeError, LookupError, ArithmeticError):
        value = _Reader(schema, len(payload)).read(BinaryDecoder(source))
    if left := len(source.read()):
        raise Invalid(f"{left} bytes are left over")
    return value


def encode(schema: Any, value: object, is_default: bool = False) -> bytes:
    with as_invalid():
        return _Writer(is_default).write(schema, value, "")


class _Writer:
    def __init__(self, is_default: bool) -> None:
        self._is_default = is_default  # then logical types have their underlying form
        self._steps = Steps()

    def write(self, schema: Any, value: Any, path: str) -> bytes:
        self._steps.take()
        match schema.type, value:
            case "union", _:
                return self._union(schema, value, path)
            case "record" | "error", dict():
                return self._record(schema, value, path)
            case "array", list():
                items = [self.write(schema.items, v, f"{path}/{i}") for i, v in enumerate(value)]
            case "map", dict():
                items = [
                    _sized(key.encode()) + self.write(schema.values, each, f"{path}/{key}")
                    for key, each in value.items()
                ]
            case _:
                with suppress(ValueError, ArithmeticError):
                    return _scalar(
                        schema, value if self._is_default else _underlying(schema, value)
                    )
                kind = schema.get_prop("logicalType") or schema.type
                raise Invalid(f"at {path or '/'}, {dump_json(value)[:60]} is not a valid {kind}")
        return (_long(len(items)) + b"".join(items) if items else b"") + b"\0"

    def _union(self, schema: Any, value: object, path: str) -> bytes:
        failure = Invalid(f"at {path or '/'}, the union has no branch")
        for index, branch in enumerate(schema.schemas):
            try:
                return _long(index) + self.write(branch, value, path)
            except Invalid as error:
                if branch.type != "null" or index == 0:
                    failure = error
        raise failure

    def _record(self, schema: Any, value: dict[str, object], path: str) -> bytes:
        if unknown := value.keys() - schema.fields_dict:
            raise Invalid(f"at {path or '/'}, {schema.name} has no field {min(unknown)!r}")
        parts = []
        for field in schema.fields:
            if field.name in value:
                parts.append(self.write(field.type, value[field.name], f"{path}/{field.name}"))
            elif field.has_default:
                was, self._is_default = self._is_default, True
                try:
                    parts.append(self.write(field.type, field.default, f"{path}/{field.name}"))
                finally:
                    self._is_default = was
            else:
                raise Invalid(f"at {path or '/'}, the field {field.name!r} is missing")
        return b"".join(parts)


def _scalar(schema: Any, value: object) -> bytes:
    match schema.type, value:
        case "null", None:
            return b""
        case "boolean", bool():
            return bytes([value])
        case _, bool():
            pass
        case "int" | "long", int() if abs(value + (value < 0)) < 1 << _bits(schema):
            return _long(value)
        case "float" | "double", int() | float() | "NaN" | "Infinity" | "-Infinity":
            return struct.pack("<f" if schema.type == "float" else "<d", float(value))
        case "string", str():
            return _sized(value.encode())
        case "bytes", str():
            return _sized(value.encode("latin-1"))
        case "fixed", str() if len(value) == schema.size:
            return value.encode("latin-1")
        case "enum", str():
            return _long(schema.symbols.index(value))
    raise ValueError


def _underlying(schema: Any, value: object) -> object:
    """What a logical type stores for a value."""
    kind, _, unit = (getattr(schema, "logical_type", None) or "").partition("-")
    if kind == "decimal":
        number, digits = Decimal(str(value)), min(schema.precision, _MAX_DECIMAL_DIGITS)
        if abs(number.adjusted()) > digits + 1 and number:
            raise ValueError
        unscaled = Fraction(number) * 10 ** min(schema.scale, digits)
        if unscaled.denominator != 1 or abs(unscaled) >= 10**digits:
            raise ValueError
        size = getattr(schema, "size", int(unscaled).bit_length() // 8 + 1)
        return int(unscaled).to_bytes(size, signed=True).decode("latin-1")
    if not isinstance(value, str):
        return value
    if kind == "date":
        return (date.fromisoformat(value) - _EPOCH.date()).days
    if kind in ("time", "timestamp") and unit in _UNITS:
        moment = datetime.fromisoformat(f"1970-01-01T{value}" if kind == "time" else value)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _UNITS[unit]
    return value


def _bits(schema: Any) -> int:
    return 31 if schema.type == "int" else 63


def _sized(data: bytes) -> bytes:
    return _long(len(data)) + data
