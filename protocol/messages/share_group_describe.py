"""ShareGroupDescribe lists the members of share groups."""

from msgspec import Struct, field

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response, Uuid
from protocol.uuids import ZERO_UUID


class ShareGroupDescribeRequest(Request):
    API_KEY = ApiKey.SHARE_GROUP_DESCRIBE
    VERSIONS = range(1, 2)
    FLEXIBLE_FROM = 0

    group_ids: list[str] = []
    include_authorized_operations: bool = False


class TopicPartitions(Struct):
    topic_id: Uuid = ZERO_UUID
    topic_name: str = ""
    partitions: list[Int32] = []


class Assignment(Struct):
    topic_partitions: list[TopicPartitions] = []


class Member(Struct):
    member_id: str = ""
    rack_id: str | None = None
    member_epoch: Int32 = 0
    client_id: str = ""
    client_host: str = ""
    subscribed_topic_names: list[str] = []
    assignment: Assignment = field(default_factory=Assignment)


class DescribedGroup(Struct):
    error_code: Int16 = 0
    error_message: str | None = None
    group_id: str = ""
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""
    members: list[Member] = []
    authorized_operations: Int32 = -2147483648


class ShareGroupDescribeResponse(Response):
    VERSIONS = range(1, 2)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    groups: list[DescribedGroup] = []
