"""DescribeProducers shows the producer state that partitions hold."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Tag
from protocol.codec.declare import FIRST_OWN_TAG


class TopicRequest(Struct):
    name: str = ""
    partition_indexes: list[Int32] = []
    # Ours: a follower asks for the state as of this offset, and gets it as `snapshot`.
    snapshot_offset: Annotated[Int64, Tag(FIRST_OWN_TAG)] = -1


class DescribeProducersRequest(Request):
    API_KEY = ApiKey.DESCRIBE_PRODUCERS
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    topics: list[TopicRequest] = []


class ProducerState(Struct):
    producer_id: Int64 = 0
    producer_epoch: Int32 = 0
    last_sequence: Int32 = -1
    last_timestamp: Int64 = -1
    coordinator_epoch: Int32 = 0
    current_txn_start_offset: Int64 = -1


class PartitionResponse(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    active_producers: list[ProducerState] = []
    snapshot: Annotated[bytes, Tag(FIRST_OWN_TAG)] = b""


class TopicResponse(Struct):
    name: str = ""
    partitions: list[PartitionResponse] = []


class DescribeProducersResponse(Response):
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    topics: list[TopicResponse] = []
