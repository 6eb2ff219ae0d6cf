"""OffsetDelete: forgets a group's offsets in topics that it no longer reads."""

from broker.coordinators.groups.membership import check_group_id
from broker.coordinators.groups.offset_checks import PartitionChecks
from broker.coordinators.groups.removal import delete_offsets
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.offset_delete import (
    OffsetDeleteRequest,
    OffsetDeleteRequestPartition,
    OffsetDeleteResponse,
    OffsetDeleteResponsePartition,
    OffsetDeleteResponseTopic,
)
from protocol.topic_partition import TopicPartition

Checks = PartitionChecks[OffsetDeleteRequestPartition, OffsetDeleteResponsePartition]


async def handle(request: OffsetDeleteRequest, call: Call) -> OffsetDeleteResponse:
    group_id = request.group_id
    checks: Checks = PartitionChecks(OffsetDeleteResponsePartition)
    async for topic in in_turns(request.topics):
        allowed = call.allows(Operation.READ, Resource.TOPIC, topic.name)
        checks.check(topic.name, topic.partitions, call.parts.metadata.image, allowed=allowed)
    places = [
        TopicPartition(t.name, each.partition_index)
        for t, entries in checks.passed
        for each in entries
    ]
    try:
        call.require(Operation.DELETE, Resource.GROUP, group_id)
        check_group_id(group_id)
        spared = await call.parts.groups.run(
            group_id, lambda step: delete_offsets(step, group_id, set(places))
        )
    except KafkaError as error:
        return OffsetDeleteResponse(error_code=error.code)
    checks.answer(
        ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC if name in spared else ErrorCode.NONE
        for name, _ in places
    )
    return OffsetDeleteResponse(
        topics=[OffsetDeleteResponseTopic(*entry) for entry in checks.answers.items()]
    )
