"""AlterShareGroupOffsets: makes a share group without members start afresh from given offsets."""

from broker.coordinators.groups.membership import check_group_id
from broker.coordinators.groups.share.group import Place
from broker.metadata.features import require_share_groups
from broker.metadata.topics import unknown_topic
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.alter_share_group_offsets import (
    AlterShareGroupOffsetsRequest,
    AlterShareGroupOffsetsResponse,
    AlterShareGroupOffsetsResponsePartition,
    AlterShareGroupOffsetsResponseTopic,
)
from protocol.uuids import ZERO_UUID


async def handle(
    request: AlterShareGroupOffsetsRequest, call: Call
) -> AlterShareGroupOffsetsResponse:
    try:
        require_share_groups(call.parts.metadata.image)
        call.require(Operation.READ, Resource.GROUP, request.group_id)
        check_group_id(request.group_id)
        return AlterShareGroupOffsetsResponse(responses=await _alter(request, call))
    except KafkaError as error:
        return AlterShareGroupOffsetsResponse(error_code=error.code, error_message=error.message)


async def _alter(
    request: AlterShareGroupOffsetsRequest, call: Call
) -> list[AlterShareGroupOffsetsResponseTopic]:
    image, responses = call.parts.metadata.image, []
    offsets: dict[Place, int] = {}
    results: dict[Place, AlterShareGroupOffsetsResponsePartition] = {}
    for wanted in request.topics:
        name = wanted.topic_name
        allowed = call.allows(Operation.READ, Resource.TOPIC, name)
        topic_id = image.topics[name].id if allowed and name in image.topics else ZERO_UUID
        responses.append(response := AlterShareGroupOffsetsResponseTopic(name, topic_id))
        for each in wanted.partitions:
            index = each.partition_index
            response.partitions.append(result := AlterShareGroupOffsetsResponsePartition(index))
            try:
                call.require(Operation.READ, Resource.TOPIC, name)
                if image.partition_state(name, index) is None:
                    raise unknown_topic()
                if each.start_offset < 0:
                    raise KafkaError(ErrorCode.INVALID_REQUEST, "The start offset is negative.")
                offsets[topic_id, index], results[topic_id, index] = each.start_offset, result
            except KafkaError as error:
                result.error_code, result.error_message = error.code, error.message
    for place, failure in (
        await call.parts.shares.offsets.alter(request.group_id, offsets)
    ).items():
        results[place].error_code, results[place].error_message = failure.code, failure.message
    return responses
