"""The records of `__consumer_offsets`, in Kafka's formats.

A key starts with its record type and a value with its version, each an int16.
"""

# ruff: noqa: RUF012  (msgspec gives each instance its own empty list)

import struct
from typing import Annotated, ClassVar, TypeVar

from msgspec import Struct, field

from broker.coordinators.runtime.machine import Change
from protocol.codec import (
    Int8,
    Int32,
    Int64,
    Message,
    Since,
    Tag,
    Until,
    Uuid,
    decoder,
    encoder,
)
from protocol.codec.declare import FIRST_OWN_TAG
from protocol.errors import MalformedMessage
from protocol.uuids import ZERO_UUID

V = TypeVar("V", bound="Value")


class Value(Message):
    VERSIONS = range(1)
    FLEXIBLE_FROM: ClassVar[int | None] = 0
    WRITTEN_VERSION: ClassVar[int] = 0


class Key(Message):
    VERSIONS = range(1)
    FLEXIBLE_FROM = None
    TYPE: ClassVar[int]
    VALUE: ClassVar[type[Value]]

    group_id: str


class OffsetValue(Value):
    VERSIONS = range(5)
    FLEXIBLE_FROM = 4
    WRITTEN_VERSION = 4

    offset: Int64 = -1
    leader_epoch: Annotated[Int32, Since(3)] = -1
    metadata: str = ""
    commit_timestamp: Int64 = -1
    expire_timestamp: Annotated[Int64, Since(1), Until(1)] = -1
    topic_id: Annotated[Uuid, Since(4), Tag(0)] = ZERO_UUID


OFFSET_VERSION_WITH_EXPIRY = 1


class OffsetKey(Key):
    TYPE = 1
    VALUE = OffsetValue

    topic: str
    partition: Int32


class StoredClassicMember(Struct):
    member_id: str = ""
    instance_id: Annotated[str | None, Since(3)] = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: Annotated[Int32, Since(1)] = -1
    session_timeout_ms: Int32 = 0
    subscription: bytes = b""
    assignment: bytes = b""


class ClassicGroupValue(Value):
    VERSIONS = range(5)
    FLEXIBLE_FROM = 4
    WRITTEN_VERSION = 3

    protocol_type: str = ""
    generation: Int32 = 0
    protocol: str | None = None
    leader: str | None = None
    state_timestamp: Annotated[Int64, Since(2)] = -1
    members: list[StoredClassicMember] = []


class ClassicGroupKey(Key):
    TYPE = 2
    VALUE = ClassicGroupValue


class GroupEpochValue(Value):
    epoch: Int32 = 0
    topics_hash: Annotated[Int64, Tag(0)] = 0


class GroupEpochKey(Key):
    TYPE = 3
    VALUE = GroupEpochValue


class SubscribedTopicsKey(Key):
    """Kafka 4.0 listed topics where later ones keep a hash. We only ever delete this record."""

    TYPE = 4


class ClassicProtocol(Struct):
    name: str = ""
    metadata: bytes = b""


class ClassicProfile(Struct):
    session_timeout_ms: Int32 = 0
    protocols: list[ClassicProtocol] = []


class ProfileValue(Value):
    """What a member of a consumer group has said about itself."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topic_names: list[str] = []
    pattern: str | None = ""
    rebalance_timeout_ms: Int32 = -1
    assignor: str | None = None
    # Kafka takes a missing tag for a classic member, so None has to be written out.
    classic: Annotated[ClassicProfile | None, Tag(0)] = field(default_factory=ClassicProfile)


class ProfileKey(Key):
    TYPE = 5
    VALUE = ProfileValue

    member_id: str


class TargetEpochValue(Value):
    epoch: Int32 = 0
    timestamp: Annotated[Int64, Tag(0)] = 0


class TargetEpochKey(Key):
    TYPE = 6
    VALUE = TargetEpochValue


class TargetTopic(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []


class TargetValue(Value):
    topics: list[TargetTopic] = []


class TargetKey(Key):
    TYPE = 7
    VALUE = TargetValue

    member_id: str


class HeldTopic(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []
    epochs: Annotated[list[Int32] | None, Tag(0)] = None


class HoldingValue(Value):
    """The partitions that a member of a consumer group has now."""

    epoch: Int32 = 0
    previous_epoch: Int32 = 0
    state: Int8 = 0
    assigned: list[HeldTopic] = []
    revoking: list[HeldTopic] = []


class HoldingKey(Key):
    TYPE = 8
    VALUE = HoldingValue

    member_id: str


class PatternValue(Value):
    topic_names: list[str] = []
    metadata_revision: Int64 = 0
    timestamp: Int64 = 0


class PatternKey(Key):
    TYPE = 16
    VALUE = PatternValue

    pattern: str


class ShareGroupKey(Key):
    """Of any record of a share group."""


class ShareProfileValue(Value):
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topic_names: list[str] = []


class ShareProfileKey(ShareGroupKey):
    TYPE = 10
    VALUE = ShareProfileValue

    member_id: str


class ShareEpochValue(Value):
    epoch: Int32 = 0
    topics_hash: Int64 = 0


class ShareEpochKey(ShareGroupKey):
    TYPE = 11
    VALUE = ShareEpochValue


class ShareHoldingValue(Value):
    epoch: Int32 = 0
    previous_epoch: Int32 = 0
    state: Int8 = 0
    assigned: list[TargetTopic] = []


class ShareHoldingKey(ShareGroupKey):
    TYPE = 14
    VALUE = ShareHoldingValue

    member_id: str


class ShareTopic(Struct):
    topic_id: Uuid = ZERO_UUID
    name: str = ""
    partitions: list[Int32] = []
    added: Annotated[list[Int32], Tag(FIRST_OWN_TAG)] = []  # ours: those that came later


class DeletingTopic(Struct):
    topic_id: Uuid = ZERO_UUID
    name: str = ""


class SharePartitionsValue(Value):
    """The partitions for which a share group has state. We write only `initialized`."""

    initializing: list[ShareTopic] = []
    initialized: list[ShareTopic] = []
    deleting: list[DeletingTopic] = []


class SharePartitionsKey(ShareGroupKey):
    TYPE = 15
    VALUE = SharePartitionsValue


# The version, two fields, an empty string, the time, and the header and value of the one tag.
_BARE_OFFSET = struct.Struct(">hqicq3s16s")
_LEGACY_OFFSET_TYPE = 0
_KEYS: dict[int, type[Key]] = {
    _LEGACY_OFFSET_TYPE: OffsetKey,
    **{
        key.TYPE: key
        for key in (
            OffsetKey,
            ClassicGroupKey,
            GroupEpochKey,
            ProfileKey,
            TargetEpochKey,
            TargetKey,
            HoldingKey,
            PatternKey,
            ShareProfileKey,
            ShareEpochKey,
            ShareHoldingKey,
            SharePartitionsKey,
        )
    },
}


def change(key: Key, value: Value | None) -> Change:
    return Change(encode_key(key), None if value is None else encode_value(value))


def encode_key(key: Key) -> bytes:
    return key.TYPE.to_bytes(2) + encoder(type(key), 0)(key)


def encode_value(value: Value, version: int | None = None) -> bytes:
    version = value.WRITTEN_VERSION if version is None else version
    return version.to_bytes(2) + encoder(type(value), version)(value)


def encode_bare_offset(offset: int, leader_epoch: int, timestamp: int, topic_id: bytes) -> bytes:
    """`encode_value` for the usual commit, without metadata or expiry, only faster."""
    return _BARE_OFFSET.pack(4, offset, leader_epoch, b"\1", timestamp, b"\1\0\x10", topic_id)


def decode_key(data: bytes) -> Key | None:
    """None for the record types that we have no use for, such as those of Streams groups."""
    cls = _KEYS.get(int.from_bytes(data[:2]))
    return None if cls is None else decoder(cls, 0)(memoryview(data), 2)


def decode_value(cls: type[V], data: bytes) -> V:
    if (version := int.from_bytes(data[:2])) not in cls.VERSIONS:
        raise MalformedMessage(f"{cls.__name__} has no version {version}")
    return decoder(cls, version)(memoryview(data), 2)
