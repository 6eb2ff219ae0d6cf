"""CreatePartitions adds partitions to topics."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response


class CreatePartitionsAssignment(Struct):
    broker_ids: list[Int32] = []


class CreatePartitionsTopic(Struct):
    name: str = ""
    count: Int32 = 0
    assignments: list[CreatePartitionsAssignment] | None = []


class CreatePartitionsRequest(Request):
    API_KEY = ApiKey.CREATE_PARTITIONS
    VERSIONS = range(0, 4)
    FLEXIBLE_FROM = 2

    topics: list[CreatePartitionsTopic] = []
    timeout_ms: Int32 = 0
    validate_only: bool = False


class CreatePartitionsTopicResult(Struct):
    name: str = ""
    error_code: Int16 = 0
    error_message: str | None = None


class CreatePartitionsResponse(Response):
    VERSIONS = range(0, 4)
    FLEXIBLE_FROM = 2

    throttle_time_ms: Int32 = 0
    results: list[CreatePartitionsTopicResult] = []
