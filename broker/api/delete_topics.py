"""DeleteTopics, by name or by id."""

from collections import Counter

from broker.metadata.topics import Topic, unknown_topic
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.delete_topics import (
    DeletableTopicResult,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
)
from protocol.uuids import ZERO_UUID

FIRST_VERSION_WITH_DISABLED_ERROR = 3


async def handle(request: DeleteTopicsRequest, call: Call) -> DeleteTopicsResponse:
    mentions = Counter[tuple[str | None, bytes]]((name, ZERO_UUID) for name in request.topic_names)
    mentions.update((each.name, each.topic_id) for each in request.topics)
    results = []
    async for (name, topic_id), count in in_turns(mentions.items()):
        try:
            _check_enabled(call)
            if count > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
            topic = _find(call, name, topic_id)
            call.check_mutation()
            await call.parts.controller.delete_topic(topic)
            call.count_mutation(len(topic.partitions))
            results.append(DeletableTopicResult(topic.name, topic.id))
        except KafkaError as error:
            results.append(DeletableTopicResult(name, topic_id, error.code, error.message))
    return DeleteTopicsResponse(responses=results)


def _check_enabled(call: Call) -> None:
    if not call.parts.config.settings.delete_topic_enable:
        known = call.version >= FIRST_VERSION_WITH_DISABLED_ERROR
        code = ErrorCode.TOPIC_DELETION_DISABLED if known else ErrorCode.INVALID_REQUEST
        raise KafkaError(code, "delete.topic.enable is false.")


def _find(call: Call, name: str | None, topic_id: bytes) -> Topic:
    if (name is None) == (topic_id == ZERO_UUID):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "Give either the topic's name or its id.")
    image = call.parts.metadata.image
    topic = image.topics_by_id.get(topic_id) if name is None else image.topics.get(name)
    if topic is None:
        if name is None:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID, "No topic has this id.")
        if not call.would_allow(Operation.DELETE, Resource.CLUSTER):
            call.require(Operation.DESCRIBE, Resource.TOPIC, name)
        raise unknown_topic()
    if not call.would_allow(Operation.DELETE, Resource.CLUSTER):
        call.require(Operation.DELETE, Resource.TOPIC, topic.name)
    return topic
