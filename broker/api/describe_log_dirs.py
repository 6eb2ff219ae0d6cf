"""DescribeLogDirs: each data directory's space, and the sizes of the partitions in it."""

import shutil

from broker.replicas.partition import Partition
from broker.replicas.volume import Volume
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.describe_log_dirs import (
    DescribeLogDirsPartition,
    DescribeLogDirsRequest,
    DescribeLogDirsResponse,
    DescribeLogDirsResult,
    DescribeLogDirsTopic,
)


def handle(request: DescribeLogDirsRequest, call: Call) -> DescribeLogDirsResponse:
    if not call.allows(Operation.DESCRIBE, Resource.CLUSTER):
        return DescribeLogDirsResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    partitions = list(call.parts.partitions.all())
    if request.topics is not None:
        wanted = {(topic.topic, index) for topic in request.topics for index in topic.partitions}
        partitions = [each for each in partitions if each.key in wanted]
    volumes = call.parts.partitions.volumes
    return DescribeLogDirsResponse(results=[_describe(each, partitions) for each in volumes])


def _describe(volume: Volume, partitions: list[Partition]) -> DescribeLogDirsResult:
    path = volume.directory.path
    try:
        usage = shutil.disk_usage(path)
    except OSError:
        return DescribeLogDirsResult(ErrorCode.KAFKA_STORAGE_ERROR, path)
    by_topic: dict[str, list[DescribeLogDirsPartition]] = {}
    for each in partitions:
        if each.volume is volume:
            lag = max(each.log.high_watermark - each.log.end_offset, 0)
            described = DescribeLogDirsPartition(each.index, each.log.local_size, lag)
            by_topic.setdefault(each.topic, []).append(described)
    topics = [DescribeLogDirsTopic(name, described) for name, described in by_topic.items()]
    return DescribeLogDirsResult(ErrorCode.NONE, path, topics, usage.total, usage.free)
