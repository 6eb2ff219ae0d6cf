"""OffsetCommit: stores how far a group has read."""

from broker.coordinators.groups import commits
from broker.coordinators.groups.offset_checks import PartitionChecks
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitResponse,
    OffsetCommitResponsePartition,
    OffsetCommitResponseTopic,
)

Checks = PartitionChecks[OffsetCommitRequestPartition, OffsetCommitResponsePartition]


async def handle(request: OffsetCommitRequest, call: Call) -> OffsetCommitResponse:
    checks: Checks = PartitionChecks(OffsetCommitResponsePartition)
    may_commit = call.allows(Operation.READ, Resource.GROUP, request.group_id)
    groups, image = call.parts.groups, call.parts.metadata.image
    async for topic in in_turns(request.topics):
        if may_commit:
            allowed = call.allows(Operation.READ, Resource.TOPIC, topic.name)
            checks.check(topic.name, topic.partitions, image, allowed=allowed)
        else:
            checks.refuse(topic.name, topic.partitions, ErrorCode.GROUP_AUTHORIZATION_FAILED)
    if checks.passed:
        try:
            shard = await groups.shard_for(request.group_id)
            call.overlaps = True
            codes = await groups.run_on(
                shard, lambda step: commits.commit(step, request, checks.passed, call.version)
            )
            checks.answer(codes)
        except KafkaError as error:
            checks.answer(error.code)
    return OffsetCommitResponse(
        topics=[OffsetCommitResponseTopic(*entry) for entry in checks.answers.items()]
    )
