"""AlterReplicaLogDirs. A replica stays in its directory, so only a move to that one succeeds."""

import os

import structlog

from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.alter_replica_log_dirs import (
    AlterReplicaLogDirPartitionResult,
    AlterReplicaLogDirsRequest,
    AlterReplicaLogDirsResponse,
    AlterReplicaLogDirTopicResult,
)
from protocol.topic_partition import TopicPartition

log = structlog.get_logger()


async def handle(request: AlterReplicaLogDirsRequest, call: Call) -> AlterReplicaLogDirsResponse:
    allowed = call.allows(Operation.ALTER, Resource.CLUSTER)
    paths = {volume.directory.path for volume in call.parts.partitions.volumes}
    homes = {each.key: each.volume.directory.path for each in call.parts.partitions.all()}

    def answer(path: str, topic: str, index: int) -> ErrorCode:
        if not allowed:
            return ErrorCode.CLUSTER_AUTHORIZATION_FAILED
        if path not in paths:
            return ErrorCode.LOG_DIR_NOT_FOUND
        if (home := homes.get(TopicPartition(topic, index))) is None:
            exists = call.parts.metadata.image.partition_state(topic, index)
            return (
                ErrorCode.REPLICA_NOT_AVAILABLE if exists else ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            )
        return ErrorCode.NONE if home == path else ErrorCode.POLICY_VIOLATION

    codes: dict[str, dict[int, ErrorCode]] = {}
    async for directory in in_turns(request.dirs):
        path = os.path.normpath(directory.path)
        async for topic in in_turns(directory.topics):
            async for index in in_turns(topic.partitions):
                codes.setdefault(topic.name, {})[index] = answer(path, topic.name, index)
    if any(ErrorCode.POLICY_VIOLATION in each.values() for each in codes.values()):
        # The reply has no room for a reason.
        log.warning(
            "move refused: a replica cannot change its directory", by=call.session.principal
        )
    return AlterReplicaLogDirsResponse(
        results=[
            AlterReplicaLogDirTopicResult(
                name, [AlterReplicaLogDirPartitionResult(*each) for each in by_index.items()]
            )
            for name, by_index in codes.items()
        ]
    )
