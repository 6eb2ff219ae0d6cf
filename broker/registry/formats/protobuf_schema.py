"""Protobuf schemas. Java sends `.proto` text, and most other clients a descriptor in base64."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import Error
from google.protobuf.message_factory import GetMessageClass

from broker.registry.formats import protobuf_rules, protoc
from broker.registry.formats.protobuf_text import default_json_name, print_file
from broker.registry.formats.schema import Invalid, Schema, as_invalid
from protocol.records.record import RecordReader

_FAULTS = (Error, json_format.Error, TypeError, ValueError, LookupError)


class Parsed(Schema):
    proto: FileDescriptorProto

    def __init__(self, text: str, references: Mapping[str, Schema]) -> None:
        super().__init__(references)
        self._imports: dict[str, FileDescriptorProto] = {}
        for name, each in self.all_references():
            if not isinstance(each, Parsed):
                raise Invalid("it refers to a schema of another format")
            if name not in self._imports:
                protoc.add_known(self._imports, each.proto.dependency)
                self._imports[name] = _copy(each.proto, name)
        self._given = None if re.fullmatch(r"[A-Za-z0-9+/]+=*\s*", text) else text
        with as_invalid(*_FAULTS):
            if self._given is None:
                proto = FileDescriptorProto.FromString(base64.b64decode(text))
            else:
                proto = protoc.compile_text(text, self._imports.values())
            self.proto = _plain(proto)
            protoc.add_known(self._imports, proto.dependency)
            self._pool: Any = DescriptorPool()
            for each in (*self._imports.values(), self.proto):
                self.file = self._pool.AddSerializedFile(each.SerializeToString())
        self.identity = self.proto.SerializeToString(deterministic=True)
        self.normal_identity = _normal(self.proto).SerializeToString(deterministic=True)

    def text(self, normalize: bool) -> str:
        if self._given is not None and not normalize:
            return self._given
        proto = _normal(self.proto) if normalize else self.proto
        with suppress(Invalid), as_invalid(*_FAULTS):
            printed = print_file(proto, self._pool)
            if _plain(protoc.compile_text(printed, self._imports.values())) == proto:
                return printed
        # Text that says anything else must not be stored. Java's clients read base64 too.
        return self._given or self.serialized()

    def serialized(self) -> str:
        """Clients give the file a name of their own."""
        return base64.b64encode(_copy(self.proto, "default").SerializeToString()).decode()

    def problems_reading(self, writer: "Parsed") -> Iterator[str]:
        return protobuf_rules.problems(self.file, writer.file)

    def decode(self, payload: bytes) -> object:
        with as_invalid(*_FAULTS):
            reader = RecordReader(payload)
            indexes = [reader.varint() for _ in range(reader.varint())]
            message = self._message(indexes or [0])
            message.ParseFromString(payload[reader.position :])
            return json_format.MessageToDict(
                message,
                always_print_fields_with_no_presence=True,
                preserving_proto_field_name=True,
                descriptor_pool=self._pool,
            )

    def encode(self, value: Any) -> bytes:
        """As the file's first message."""
        if not isinstance(value, dict):  # the library would take "" or [] for an empty one
            raise Invalid("a message must be a JSON object")
        with as_invalid(*_FAULTS):
            message = json_format.ParseDict(value, self._message([0]), descriptor_pool=self._pool)
            return b"\0" + bytes(message.SerializeToString())

    def _message(self, indexes: list[int]) -> Any:
        level: Any = self.proto.message_type
        names = [self.proto.package] if self.proto.package else []
        for index in indexes:
            if not 0 <= index < len(level):
                raise Invalid(f"the schema has no message at {indexes[:10]}")
            names.append(level[index].name)
            level = level[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(names)))()


def _copy(proto: FileDescriptorProto, name: str = protoc.OWN_NAME) -> FileDescriptorProto:
    copy = FileDescriptorProto.FromString(proto.SerializeToString())
    copy.name = name
    return copy


def _messages(level: Any) -> Iterator[Any]:
    for message in level:
        yield message
        yield from _messages(message.nested_type)


def _plain(proto: FileDescriptorProto) -> FileDescriptorProto:
    """Without what depends on the compiler that made it."""
    proto = _copy(proto)
    proto.ClearField("source_code_info")
    if proto.syntax == "proto2":
        proto.ClearField("syntax")
    for scope in (proto, *_messages(proto.message_type)):
        for field in (*getattr(scope, "field", ()), *scope.extension):
            if field.json_name == default_json_name(field.name):
                field.ClearField("json_name")
    return proto


def _normal(proto: FileDescriptorProto) -> FileDescriptorProto:
    """Messages keep their order, because records name them by position."""
    proto = _copy(proto)
    if not (proto.public_dependency or proto.weak_dependency):
        proto.dependency.sort()
    for message in _messages(proto.message_type):
        # Text can only have the fields of a oneof together, and the oneofs in their order.
        message.field.sort(
            key=lambda field: (
                field.oneof_index if field.HasField("oneof_index") else -1,
                field.number,
            )
        )
    return proto
