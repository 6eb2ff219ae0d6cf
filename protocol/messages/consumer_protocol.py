"""What consumers put in the opaque bytes of JoinGroup and SyncGroup, after an int16 version."""

from typing import Annotated

from msgspec import Struct

from protocol.codec import Int32, Message, Since


class TopicPartitions(Struct):
    topic: str = ""
    partitions: list[Int32] = []


class ConsumerProtocolSubscription(Message):
    VERSIONS = range(0, 4)
    FLEXIBLE_FROM = None

    topics: list[str] = []
    user_data: bytes | None = None
    owned_partitions: Annotated[list[TopicPartitions], Since(1)] = []
    generation_id: Annotated[Int32, Since(2)] = -1
    rack_id: Annotated[str | None, Since(3)] = None


class ConsumerProtocolAssignment(Message):
    VERSIONS = range(0, 4)
    FLEXIBLE_FROM = None

    assigned_partitions: list[TopicPartitions] = []
    user_data: bytes | None = None
