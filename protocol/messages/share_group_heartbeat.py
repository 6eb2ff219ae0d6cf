"""ShareGroupHeartbeat joins, stays in and leaves a share group."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response, Uuid
from protocol.uuids import ZERO_UUID


class ShareGroupHeartbeatRequest(Request):
    API_KEY = ApiKey.SHARE_GROUP_HEARTBEAT
    VERSIONS = range(1, 2)
    FLEXIBLE_FROM = 0

    group_id: str = ""
    member_id: str = ""
    member_epoch: Int32 = 0
    rack_id: str | None = None
    subscribed_topic_names: list[str] | None = None


class TopicPartitions(Struct):
    topic_id: Uuid = ZERO_UUID
    partitions: list[Int32] = []


class Assignment(Struct):
    topic_partitions: list[TopicPartitions] = []


class ShareGroupHeartbeatResponse(Response):
    VERSIONS = range(1, 2)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    member_id: str | None = None
    member_epoch: Int32 = 0
    heartbeat_interval_ms: Int32 = 0
    assignment: Assignment | None = None
