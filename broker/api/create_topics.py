"""CreateTopics. A topic has its leader by the time that the answer leaves."""

from collections import Counter

from broker.metadata.controller import DEFAULT, NewTopic, check_new_partition_count
from broker.metadata.topics import RESERVED_NAME, Replicas, Topic
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfigs,
    CreatableTopicResult,
    CreateTopicsRequest,
    CreateTopicsResponse,
)


async def handle(request: CreateTopicsRequest, call: Call) -> CreateTopicsResponse:
    mentions = Counter(topic.name for topic in request.topics)
    default = call.parts.config.settings.num_partitions
    total = sum(
        len(topic.assignments)
        or (default if topic.num_partitions == DEFAULT else max(topic.num_partitions, 0))
        for topic in request.topics
    )
    results = []
    async for name, asked in in_turns({topic.name: topic for topic in request.topics}.items()):
        try:
            if mentions[name] > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
            if name == RESERVED_NAME:
                raise KafkaError(ErrorCode.INVALID_REQUEST, f"The name {name} is reserved.")
            if not call.allows_creating(name):
                raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, "Authorization failed.")
            check_new_partition_count(total)
            config = {entry.name: entry.value for entry in asked.configs}
            new = NewTopic(
                name, asked.num_partitions, asked.replication_factor, config, _assignment(asked)
            )
            call.check_mutation()
            topic = await call.parts.controller.create_topic(
                new, validate_only=request.validate_only
            )
            call.count_mutation(0 if request.validate_only else len(topic.partitions))
            results.append(_created(call, topic))
        except KafkaError as error:
            results.append(
                CreatableTopicResult(name, error_code=error.code, error_message=error.message)
            )
    return CreateTopicsResponse(topics=results)


def _assignment(asked: CreatableTopic) -> list[Replicas]:
    if asked.assignments and (asked.num_partitions, asked.replication_factor) != (DEFAULT, DEFAULT):
        message = "With an assignment, the partition count and replication factor must be -1."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    ordered = sorted(asked.assignments, key=lambda each: each.partition_index)
    if any(each.partition_index != index for index, each in enumerate(ordered)):
        message = "The assignment must number its partitions from 0, each once and with no gap."
        raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    return [tuple(each.broker_ids) for each in ordered]


def _created(call: Call, topic: Topic) -> CreatableTopicResult:
    result = CreatableTopicResult(topic.name, topic.id, error_message=None)
    if not call.would_allow(Operation.DESCRIBE_CONFIGS, Resource.TOPIC, topic.name):
        result.topic_config_error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return result
    result.num_partitions = len(topic.partitions)
    result.replication_factor = len(topic.partitions[0].replicas)
    result.configs = [
        CreatableTopicConfigs(
            entry.name, entry.value, entry.read_only, entry.source, entry.sensitive
        )
        for entry in call.parts.config.describe_topic(topic.config)
    ]
    return result
