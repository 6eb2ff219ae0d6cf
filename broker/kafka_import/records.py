"""The records of Kafka's metadata log that an import has a use for."""

# ruff: noqa: RUF012 (msgspec copies these defaults)

from typing import Annotated, ClassVar

from msgspec import Struct

from protocol.codec import (
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    Message,
    Since,
    Tag,
    UInt16,
    Uuid,
    decoder,
)
from protocol.codec.primitives import read_varint
from protocol.errors import MalformedMessage
from protocol.uuids import ZERO_UUID

FRAME_VERSION = 1
SAME_LEADER = -2

# Record types that say nothing to us: fencing, features, controllers, and the like.
PASSED_OVER = frozenset({7, 8, 12, 17, 20, 21, 26, 27, 28, 29})
# Those of features that cordwood lacks.
UNSUPPORTED = {10: "delegation tokens"}


class MetadataRecord(Message):
    TYPE: ClassVar[int]
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0


class Unsupported(Struct):
    feature: str


class BrokerEndpoint(Struct):
    name: str = ""
    host: str = ""
    port: UInt16 = 0
    security_protocol: Int16 = 0


class BrokerFeature(Struct):
    name: str = ""
    min_supported_version: Int16 = 0
    max_supported_version: Int16 = 0


class RegisterBrokerRecord(MetadataRecord):
    TYPE = 0
    VERSIONS = range(5)

    broker_id: Int32 = 0
    is_migrating_zk_broker: Annotated[bool, Since(2)] = False
    incarnation_id: Uuid = ZERO_UUID
    broker_epoch: Int64 = 0
    end_points: list[BrokerEndpoint] = []
    features: list[BrokerFeature] = []
    rack: str | None = ""
    fenced: bool = True
    in_controlled_shutdown: Annotated[bool, Since(1)] = False
    log_dirs: Annotated[list[Uuid], Since(3), Tag(0)] = []
    cordoned_log_dirs: Annotated[list[Uuid] | None, Since(4), Tag(1)] = None


class UnregisterBrokerRecord(MetadataRecord):
    TYPE = 1

    broker_id: Int32 = 0
    broker_epoch: Int64 = 0


class TopicRecord(MetadataRecord):
    TYPE = 2

    name: str = ""
    topic_id: Uuid = ZERO_UUID


class PartitionRecord(MetadataRecord):
    TYPE = 3
    VERSIONS = range(3)

    partition_id: Int32 = -1
    topic_id: Uuid = ZERO_UUID
    replicas: list[Int32] = []
    isr: list[Int32] = []
    removing_replicas: list[Int32] = []
    adding_replicas: list[Int32] = []
    leader: Int32 = -1
    leader_epoch: Int32 = -1
    partition_epoch: Int32 = -1
    directories: Annotated[list[Uuid], Since(1)] = []
    leader_recovery_state: Annotated[Int8, Tag(0)] = 0
    eligible_leader_replicas: Annotated[list[Int32] | None, Since(2), Tag(1)] = None
    last_known_elr: Annotated[list[Int32] | None, Since(2), Tag(2)] = None


class ConfigRecord(MetadataRecord):
    TYPE = 4

    resource_type: Int8 = 0
    resource_name: str = ""
    name: str = ""
    value: str | None = ""


class PartitionChangeRecord(MetadataRecord):
    TYPE = 5
    VERSIONS = range(3)

    partition_id: Int32 = -1
    topic_id: Uuid = ZERO_UUID
    isr: Annotated[list[Int32] | None, Tag(0)] = None
    leader: Annotated[Int32, Tag(1)] = SAME_LEADER
    replicas: Annotated[list[Int32] | None, Tag(2)] = None
    removing_replicas: Annotated[list[Int32] | None, Tag(3)] = None
    adding_replicas: Annotated[list[Int32] | None, Tag(4)] = None
    leader_recovery_state: Annotated[Int8, Tag(5)] = -1
    eligible_leader_replicas: Annotated[list[Int32] | None, Since(2), Tag(6)] = None
    last_known_elr: Annotated[list[Int32] | None, Since(2), Tag(7)] = None
    directories: Annotated[list[Uuid] | None, Since(1), Tag(8)] = None


class RemoveTopicRecord(MetadataRecord):
    TYPE = 9

    topic_id: Uuid = ZERO_UUID


class UserScramCredentialRecord(MetadataRecord):
    TYPE = 11

    name: str = ""
    mechanism: Int8 = 0
    salt: bytes = b""
    stored_key: bytes = b""
    server_key: bytes = b""
    iterations: Int32 = 0


class EntityData(Struct):
    entity_type: str = ""
    entity_name: str | None = ""


class ClientQuotaRecord(MetadataRecord):
    TYPE = 14

    entity: list[EntityData] = []
    key: str = ""
    value: Float64 = 0.0
    remove: bool = False


class ProducerIdsRecord(MetadataRecord):
    TYPE = 15

    broker_id: Int32 = 0
    broker_epoch: Int64 = -1
    next_producer_id: Int64 = 0


class AccessControlEntryRecord(MetadataRecord):
    TYPE = 18

    id: Uuid = ZERO_UUID
    resource_type: Int8 = 0
    resource_name: str = ""
    pattern_type: Int8 = 0
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class RemoveAccessControlEntryRecord(MetadataRecord):
    TYPE = 19

    id: Uuid = ZERO_UUID


class RemoveUserScramCredentialRecord(MetadataRecord):
    TYPE = 22

    name: str = ""
    mechanism: Int8 = 0


class BeginTransactionRecord(MetadataRecord):
    TYPE = 23

    name: Annotated[str | None, Tag(0)] = None


class EndTransactionRecord(MetadataRecord):
    TYPE = 24


class AbortTransactionRecord(MetadataRecord):
    TYPE = 25

    reason: Annotated[str | None, Tag(0)] = None


RECORDS = {cls.TYPE: cls for cls in MetadataRecord.__subclasses__()}


def read_record(value: bytes) -> MetadataRecord | Unsupported | None:
    """None for a record that is passed over. Raises MalformedMessage."""
    view = memoryview(value)
    try:
        frame_version, position = read_varint(view, 0)
        record_type, position = read_varint(view, position)
        version, position = read_varint(view, position)
    except IndexError:
        raise MalformedMessage("a record is cut short") from None
    if frame_version == FRAME_VERSION:
        if record_type in PASSED_OVER:
            return None
        if record_type in UNSUPPORTED:
            return Unsupported(UNSUPPORTED[record_type])
        if (cls := RECORDS.get(record_type)) and version in cls.VERSIONS:
            return decoder(cls, version)(view, position)
    raise MalformedMessage(f"Apache Kafka 4.4 has no record type {record_type} version {version}")
