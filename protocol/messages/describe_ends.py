"""DescribeEnds is our own, between brokers. It asks a leader how far behind readers are."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response


class ReadPartition(Struct):
    topic: str = ""
    index: Int32 = 0
    offsets: list[Int64] = []  # where its readers are


class DescribeEndsRequest(Request):
    API_KEY = ApiKey.DESCRIBE_ENDS
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0

    partitions: list[ReadPartition] = []


class PartitionEnd(Struct):
    topic: str = ""
    index: Int32 = 0
    start_offset: Int64 = 0
    high_watermark: Int64 = 0
    offsets: list[Int64] = []
    timestamps: list[Int64] = []  # of the batch that a reader at each of the offsets gets next


class DescribeEndsResponse(Response):
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0

    error_code: Int16 = 0
    partitions: list[PartitionEnd] = []  # only those that the broker leads
