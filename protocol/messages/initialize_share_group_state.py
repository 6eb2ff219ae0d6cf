"""InitializeShareGroupState asks a share coordinator to start a partition's state afresh."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Tag, Uuid
from protocol.codec.declare import FIRST_OWN_TAG
from protocol.uuids import ZERO_UUID


class PartitionData(Struct):
    partition: Int32 = 0
    state_epoch: Int32 = 0
    start_offset: Int64 = 0
    if_absent: Annotated[bool, Tag(FIRST_OWN_TAG)] = False  # ours: leaves an existing state alone


class InitializeStateData(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionData] = []


class InitializeShareGroupStateRequest(Request):
    API_KEY = ApiKey.INITIALIZE_SHARE_GROUP_STATE
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    group_id: str = ""
    topics: list[InitializeStateData] = []


class PartitionResult(Struct):
    partition: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None


class InitializeStateResult(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionResult] = []


class InitializeShareGroupStateResponse(Response):
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    results: list[InitializeStateResult] = []
