"""WriteShareGroupState asks a share coordinator to store a partition's state."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Since, Tag, Uuid
from protocol.codec.declare import FIRST_OWN_TAG
from protocol.messages.read_share_group_state import StateBatch
from protocol.uuids import ZERO_UUID


class PartitionData(Struct):
    partition: Int32 = 0
    state_epoch: Int32 = 0
    leader_epoch: Int32 = 0
    start_offset: Int64 = 0
    delivery_complete_count: Annotated[Int32, Since(1)] = -1
    state_batches: list[StateBatch] = []
    sequence: Annotated[Int64, Tag(FIRST_OWN_TAG)] = 0  # ours: shows a write that was overtaken
    dead_count: Annotated[Int64, Tag(FIRST_OWN_TAG + 1)] = 0  # ours: the records ever given up


class WriteStateData(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionData] = []


class WriteShareGroupStateRequest(Request):
    API_KEY = ApiKey.WRITE_SHARE_GROUP_STATE
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 0

    group_id: str = ""
    topics: list[WriteStateData] = []


class PartitionResult(Struct):
    partition: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None


class WriteStateResult(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionResult] = []


class WriteShareGroupStateResponse(Response):
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 0

    results: list[WriteStateResult] = []
