"""DescribeQuorum shows the nodes that keep a cluster's metadata."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Since, UInt16, Uuid
from protocol.uuids import ZERO_UUID


class PartitionData(Struct):
    partition_index: Int32 = 0


class TopicData(Struct):
    topic_name: str = ""
    partitions: list[PartitionData] = []


class DescribeQuorumRequest(Request):
    API_KEY = ApiKey.DESCRIBE_QUORUM
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 0

    topics: list[TopicData] = []


class ReplicaState(Struct):
    replica_id: Int32 = 0
    replica_directory_id: Annotated[Uuid, Since(2)] = ZERO_UUID
    log_end_offset: Int64 = 0
    last_fetch_timestamp: Annotated[Int64, Since(1)] = -1
    last_caught_up_timestamp: Annotated[Int64, Since(1)] = -1


class QuorumPartition(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0
    error_message: Annotated[str | None, Since(2)] = ""
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0
    high_watermark: Int64 = 0
    current_voters: list[ReplicaState] = []
    observers: list[ReplicaState] = []


class QuorumTopic(Struct):
    topic_name: str = ""
    partitions: list[QuorumPartition] = []


class Listener(Struct):
    name: str = ""
    host: str = ""
    port: UInt16 = 0


class Node(Struct):
    node_id: Int32 = 0
    listeners: list[Listener] = []


class DescribeQuorumResponse(Response):
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 0

    error_code: Int16 = 0
    error_message: Annotated[str | None, Since(2)] = ""
    topics: list[QuorumTopic] = []
    nodes: Annotated[list[Node], Since(2)] = []
