"""Encodes our messages with other people's codecs, going by their field lists and never by ours."""

import dataclasses
import importlib
import io
import typing
import uuid
from fractions import Fraction
from types import SimpleNamespace

from kafka.protocol.old import admin, produce
from kafka.protocol.old.types import Array, Schema
from kio.schema.errors import ErrorCode
from kio.serial import entity_writer

from protocol.codec import Request, Response

# Versions that Kafka 4 has dropped, and kio with it.
KAFKA_PYTHON_CLASSES = {
    **{("ProduceRequest", v): produce.ProduceRequest[v] for v in range(3)},
    **{("ProduceResponse", v): produce.ProduceResponse[v] for v in range(3)},
    ("DescribeLogDirsResponse", 0): admin.DescribeLogDirsResponse_v0,
}

# kafka-python declares this request's partitions as one integer. Version 1 has the same layout: it
# changed only when a throttled reply is sent.
SAME_LAYOUT_AS = {("DescribeLogDirsRequest", 0): 1}


def oracle_bytes(message, version):
    """Raises ModuleNotFoundError for a version that no oracle has."""
    cls = type(message)
    key = (cls.__name__, version)
    if key in KAFKA_PYTHON_CLASSES:
        schema = KAFKA_PYTHON_CLASSES[key].SCHEMA
        return schema.encode(_to_kafka_python(message, schema))
    theirs = kio_class(cls, SAME_LAYOUT_AS.get(key, version))
    return kio_bytes(_to_kio(message, theirs))


def kio_class(cls, version):
    if issubclass(cls, Request | Response):
        package = cls.__module__.rpartition(".")[2]
        kind = "request" if issubclass(cls, Request) else "response"
    else:
        package = "consumer_protocol_" + cls.__name__.removeprefix("ConsumerProtocol").lower()
        kind = "data"
    return getattr(importlib.import_module(f"kio.schema.{package}.v{version}.{kind}"), cls.__name__)


def kio_bytes(entity):
    buffer = io.BytesIO()
    entity_writer(type(entity))(buffer, entity)
    return buffer.getvalue()


def _to_kafka_python(value, schema):
    if isinstance(schema, Schema):
        pairs = zip(schema.names, schema.fields, strict=True)
        return [_to_kafka_python(getattr(value, name), field) for name, field in pairs]
    if isinstance(schema, Array):
        return [_to_kafka_python(item, schema.array_of) for item in value]
    return bytes(value) if isinstance(value, memoryview) else value


def _to_kio(ours, theirs):
    values = {}
    for field in dataclasses.fields(theirs):
        # kio puts an underscore after the names of builtins, drops the unit from times, and has
        # an older name for TxnOffsetCommit's generation.
        stem = field.name.rstrip("_")
        name = next(n for n in (stem, stem + "_ms", stem + "_or_member_epoch") if hasattr(ours, n))
        values[field.name] = _kio_value(getattr(ours, name), field)
    return theirs(**values)


def _kio_value(value, field):
    if value is None:
        return None
    if isinstance(value, list):
        return tuple(_kio_value(item, field) for item in value)
    match field.metadata.get("kafka_type"):
        case None:
            return _to_kio(value, _entity_in(field.type))
        case "records":
            return bytes(value)
        case "uuid":
            return uuid.UUID(bytes=value) if any(value) else None
        # Stand-ins, because kio's own types do not reach every value that the wire can carry.
        case "error_code":
            return SimpleNamespace(value=value) if value else ErrorCode.none
        case "timedelta_i32" | "timedelta_i64" | "datetime_i64":
            seconds = Fraction(value, 1000)
            return SimpleNamespace(total_seconds=lambda: seconds, timestamp=lambda: seconds)
    return value


def _entity_in(hint):
    """The dataclass inside `tuple[X, ...] | None`."""
    while not dataclasses.is_dataclass(hint):
        hint = typing.get_args(hint)[0]
    return hint
