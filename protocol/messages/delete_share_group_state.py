"""DeleteShareGroupState asks a share coordinator to forget a partition's state."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response, Uuid
from protocol.uuids import ZERO_UUID


class PartitionData(Struct):
    partition: Int32 = 0


class DeleteStateData(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionData] = []


class DeleteShareGroupStateRequest(Request):
    API_KEY = ApiKey.DELETE_SHARE_GROUP_STATE
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    group_id: str = ""
    topics: list[DeleteStateData] = []


class PartitionResult(Struct):
    partition: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None


class DeleteStateResult(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[PartitionResult] = []


class DeleteShareGroupStateResponse(Response):
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    results: list[DeleteStateResult] = []
