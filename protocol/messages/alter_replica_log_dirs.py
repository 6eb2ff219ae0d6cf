"""AlterReplicaLogDirs asks a broker to keep replicas in certain of its directories."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response


class AlterReplicaLogDirTopic(Struct):
    name: str = ""
    partitions: list[Int32] = []


class AlterReplicaLogDir(Struct):
    path: str = ""
    topics: list[AlterReplicaLogDirTopic] = []


class AlterReplicaLogDirsRequest(Request):
    API_KEY = ApiKey.ALTER_REPLICA_LOG_DIRS
    VERSIONS = range(1, 3)
    FLEXIBLE_FROM = 2

    dirs: list[AlterReplicaLogDir] = []


class AlterReplicaLogDirPartitionResult(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class AlterReplicaLogDirTopicResult(Struct):
    topic_name: str = ""
    partitions: list[AlterReplicaLogDirPartitionResult] = []


class AlterReplicaLogDirsResponse(Response):
    VERSIONS = range(1, 3)
    FLEXIBLE_FROM = 2

    throttle_time_ms: Int32 = 0
    results: list[AlterReplicaLogDirTopicResult] = []
