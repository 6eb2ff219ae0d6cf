"""ReadShareGroupState asks a share coordinator for a partition's state."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int8, Int16, Int32, Int64, Request, Response, Tag, Uuid
from protocol.codec.declare import FIRST_OWN_TAG
from protocol.uuids import ZERO_UUID


class PartitionData(Struct):
    partition: Int32 = 0
    leader_epoch: Int32 = 0


class ReadStateData(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionData] = []


class ReadShareGroupStateRequest(Request):
    API_KEY = ApiKey.READ_SHARE_GROUP_STATE
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    group_id: str = ""
    topics: list[ReadStateData] = []


class StateBatch(Struct):
    first_offset: Int64 = 0
    last_offset: Int64 = 0
    delivery_state: Int8 = 0
    delivery_count: Int16 = 0
    retry_at_ms: Annotated[Int64, Tag(FIRST_OWN_TAG)] = 0  # ours: when its back-off ends
    rejected: Annotated[bool, Tag(FIRST_OWN_TAG + 1)] = False  # ours: for its dead letter


class PartitionResult(Struct):
    partition: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    state_epoch: Int32 = 0
    start_offset: Int64 = 0
    state_batches: list[StateBatch] = []
    dead_count: Annotated[Int64, Tag(FIRST_OWN_TAG)] = 0  # ours: the records ever given up
    written_in_epoch: Annotated[Int32, Tag(FIRST_OWN_TAG + 1)] = -1  # ours: a leader epoch


class ReadStateResult(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionResult] = []


class ReadShareGroupStateResponse(Response):
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    results: list[ReadStateResult] = []
