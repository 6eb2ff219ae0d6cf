"""Produce appends record batches to partitions.

Versions 0 to 2 carry the old message formats. They are declared so that they can be refused.
"""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Since, Tag


class PartitionProduceData(Struct):
    index: Int32 = 0
    records: memoryview | None = None


class TopicProduceData(Struct):
    name: str = ""
    partition_data: list[PartitionProduceData] = []


class ProduceRequest(Request):
    API_KEY = ApiKey.PRODUCE
    VERSIONS = range(0, 13)
    FLEXIBLE_FROM = 9

    transactional_id: Annotated[str | None, Since(3)] = None
    acks: Int16 = 0
    timeout_ms: Int32 = 0
    topic_data: list[TopicProduceData] = []


class BatchIndexAndErrorMessage(Struct):
    batch_index: Int32 = 0
    batch_index_error_message: str | None = None


class LeaderIdAndEpoch(Struct, frozen=True):
    leader_id: Int32 = -1
    leader_epoch: Int32 = -1


class PartitionProduceResponse(Struct):
    index: Int32 = 0
    error_code: Int16 = 0
    base_offset: Int64 = 0
    log_append_time_ms: Annotated[Int64, Since(2)] = -1
    log_start_offset: Annotated[Int64, Since(5)] = -1
    record_errors: Annotated[list[BatchIndexAndErrorMessage], Since(8)] = []
    error_message: Annotated[str | None, Since(8)] = None
    current_leader: Annotated[LeaderIdAndEpoch, Since(10), Tag(0)] = LeaderIdAndEpoch()


class TopicProduceResponse(Struct):
    name: str = ""
    partition_responses: list[PartitionProduceResponse] = []


class NodeEndpoint(Struct):
    node_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None


class ProduceResponse(Response):
    VERSIONS = range(0, 13)
    FLEXIBLE_FROM = 9

    responses: list[TopicProduceResponse] = []
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    node_endpoints: Annotated[list[NodeEndpoint], Since(10), Tag(0)] = []
