"""DescribeShareGroupOffsets tells where share groups stand in their partitions."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Since, Tag, Uuid
from protocol.codec.declare import FIRST_OWN_TAG
from protocol.uuids import ZERO_UUID


class DescribeShareGroupOffsetsRequestTopic(Struct):
    topic_name: str = ""
    partitions: list[Int32] = []


class DescribeShareGroupOffsetsRequestGroup(Struct):
    group_id: str = ""
    topics: list[DescribeShareGroupOffsetsRequestTopic] | None = []


class DescribeShareGroupOffsetsRequest(Request):
    API_KEY = ApiKey.DESCRIBE_SHARE_GROUP_OFFSETS
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 0

    groups: list[DescribeShareGroupOffsetsRequestGroup] = []
    detailed: Annotated[bool, Tag(FIRST_OWN_TAG)] = False  # ours: asks for our fields below
    of_leader: Annotated[bool, Tag(FIRST_OWN_TAG + 1)] = False  # ours: from a broker to a leader


class DescribeShareGroupOffsetsResponsePartition(Struct):
    partition_index: Int32 = 0
    start_offset: Int64 = 0
    leader_epoch: Int32 = 0
    lag: Annotated[Int64, Since(1)] = -1
    error_code: Int16 = 0
    error_message: str | None = None
    # Ours:
    waiting: Annotated[Int64, Tag(FIRST_OWN_TAG)] = -1  # -1 if the leader could not be asked
    in_flight: Annotated[Int64, Tag(FIRST_OWN_TAG + 1)] = 0
    backing_off: Annotated[Int64, Tag(FIRST_OWN_TAG + 2)] = 0
    dead: Annotated[Int64, Tag(FIRST_OWN_TAG + 3)] = 0
    oldest_age_ms: Annotated[Int64, Tag(FIRST_OWN_TAG + 4)] = -1


class DescribeShareGroupOffsetsResponseTopic(Struct):
    topic_name: str = ""
    topic_id: Uuid = ZERO_UUID
    partitions: list[DescribeShareGroupOffsetsResponsePartition] = []


class DescribeShareGroupOffsetsResponseGroup(Struct):
    group_id: str = ""
    topics: list[DescribeShareGroupOffsetsResponseTopic] = []
    error_code: Int16 = 0
    error_message: str | None = None


class DescribeShareGroupOffsetsResponse(Response):
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    groups: list[DescribeShareGroupOffsetsResponseGroup] = []
