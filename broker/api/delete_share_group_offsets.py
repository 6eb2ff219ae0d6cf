"""DeleteShareGroupOffsets: makes a share group without members forget some topics."""

from broker.coordinators.groups.membership import check_group_id
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.delete_share_group_offsets import (
    DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse,
    DeleteShareGroupOffsetsResponseTopic,
)


async def handle(
    request: DeleteShareGroupOffsetsRequest, call: Call
) -> DeleteShareGroupOffsetsResponse:
    topics, names = call.parts.metadata.image.topics, [each.topic_name for each in request.topics]
    allowed = {name for name in names if call.allows(Operation.READ, Resource.TOPIC, name)}
    ids = {name: topics[name].id for name in allowed & topics.keys()}
    try:
        call.require(Operation.DELETE, Resource.GROUP, request.group_id)
        check_group_id(request.group_id)
        deleted = await call.parts.shares.offsets.delete_topics(request.group_id, {*ids.values()})
    except KafkaError as error:
        return DeleteShareGroupOffsetsResponse(error_code=error.code, error_message=error.message)
    results = [DeleteShareGroupOffsetsResponseTopic(name) for name in names]
    for result in results:
        if result.topic_name not in allowed:
            result.error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        elif ids.get(result.topic_name) in deleted:
            result.topic_id = ids[result.topic_name]
        else:
            result.error_code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            result.error_message = "The group has no offsets in the topic."
    return DeleteShareGroupOffsetsResponse(responses=results)
