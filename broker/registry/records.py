"""The records of `_schemas`: JSON keys and values, as Confluent and Karapace have them."""

import hashlib
import uuid
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

MODES = ("READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT")


class Key(Struct, frozen=True):
    keytype: str
    subject: str | None = None  # None for the whole registry
    version: int | None = None

    def encode(self) -> bytes:
        """Byte for byte as the others do, since compaction goes by the bytes."""
        fields: dict[str, object] = {"keytype": self.keytype, "subject": self.subject}
        more = {"magic": 0} if self.version is None else {"version": self.version, "magic": 1}
        return msgspec.json.encode(fields | more)


class Reference(Struct, frozen=True):
    name: str
    subject: str
    version: int


class Content(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """What a schema id stands for."""

    schema_type: str | None = None  # None is Avro
    references: tuple[Reference, ...] | None = None
    metadata: dict[str, Any] | None = None  # kept for clients, as are the rules
    rule_set: dict[str, Any] | None = None
    schema: str

    @property
    def format(self) -> str:
        return self.schema_type or "AVRO"

    def readable(self) -> str:
        """The text in lines, which suits people and a comparison of versions."""
        with suppress(msgspec.DecodeError, RecursionError):  # Protobuf has its lines already
            return msgspec.json.format(self.schema)
        return self.schema

    def digest(self) -> bytes:
        parts = self.format, self.references or (), self.metadata, self.rule_set, self.schema
        return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).digest()


class Version(Content, frozen=True, kw_only=True):
    subject: str
    version: int
    id: int
    guid: str | None = None
    deleted: bool = False

    @property
    def key(self) -> Key:
        return Key("SCHEMA", self.subject, self.version)

    def global_id(self) -> str:
        return self.guid or str(uuid.UUID(bytes=self.digest()[:16]))

    def stored(self) -> dict[str, Any]:
        """Confluent's registry wants `deleted` also where it is false."""
        return {**msgspec.to_builtins(self), "deleted": self.deleted}


class Config(Struct, frozen=True, omit_defaults=True, rename="camel"):
    compatibility_level: str | None = None
    normalize: bool | None = None


class Mode(Struct, frozen=True):
    mode: str


class DeletedSubject(Struct, frozen=True):
    subject: str
    version: int  # this one and all below


class LastId(Struct, frozen=True, rename="camel"):
    """Ours, under a key that the others pass over. It outlasts the schema that had the id."""

    last_id: int


LAST_ID = Key("NOOP")
VALUES: dict[str, type] = {
    "SCHEMA": Version,
    "CONFIG": Config,
    "MODE": Mode,
    "DELETE_SUBJECT": DeletedSubject,
    "NOOP": LastId,
}

Changes = list[tuple[Key, Struct | None]]  # None is a tombstone


def encode_value(value: Struct | None) -> bytes | None:
    if value is None:
        return None
    return msgspec.json.encode(value.stored() if isinstance(value, Version) else value)
