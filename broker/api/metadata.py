"""Metadata: the brokers, and topics with their leaders. Missing topics are created first."""

from broker.metadata.controller import MAX_NEW_PARTITIONS
from broker.metadata.topics import INTERNAL_TOPICS, Topic, check_name
from broker.requests.context import Call
from broker.requests.topic_metadata import describe
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.metadata import (
    MetadataRequest,
    MetadataRequestTopic,
    MetadataResponse,
    MetadataResponseBroker,
    MetadataResponseTopic,
)
from protocol.uuids import ZERO_UUID

FIRST_VERSION_WITH_IDS = 12


async def handle(request: MetadataRequest, call: Call) -> MetadataResponse:
    parts, asked = call.parts, request.topics
    if asked is None or (call.version == 0 and not asked):
        topics = [
            describe(call, topic)
            async for topic in in_turns(parts.metadata.image.topics.values())
            if call.would_allow(Operation.DESCRIBE, Resource.TOPIC, topic.name)
        ]
    elif call.version < FIRST_VERSION_WITH_IDS and any(map(_names_an_id, asked)):
        return _refuse(asked)
    elif ids := dict.fromkeys(each.topic_id for each in asked if each.topic_id != ZERO_UUID):
        topics = [_by_id(call, topic_id) async for topic_id in in_turns(ids)]
    elif any(each.name is None for each in asked):
        return _refuse(asked)
    else:
        names = list(dict.fromkeys(each.name or "" for each in asked))
        topics = await _by_name(call, names, request.allow_auto_topic_creation)

    members = parts.metadata.image.members
    response = MetadataResponse(
        brokers=[
            MetadataResponseBroker(node_id, address.host, address.port, members[node_id].rack)
            for node_id, address in sorted(call.addresses().items())
        ],
        cluster_id=parts.cluster_id,
        controller_id=parts.node_id,  # any broker takes admin requests
        topics=topics,
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.authorized_operations(Resource.CLUSTER)
    if request.include_topic_authorized_operations:
        async for topic in in_turns(topics):
            if topic.name is not None and topic.error_code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
                operations = call.authorized_operations(Resource.TOPIC, topic.name)
                topic.topic_authorized_operations = operations
    return response


def _names_an_id(topic: MetadataRequestTopic) -> bool:
    return topic.name is None or topic.topic_id != ZERO_UUID


def _refuse(asked: list[MetadataRequestTopic]) -> MetadataResponse:
    code = ErrorCode.INVALID_REQUEST
    topics = [MetadataResponseTopic(code, each.name or "", each.topic_id) for each in asked]
    return MetadataResponse(topics=topics, error_code=code)


def _by_id(call: Call, topic_id: bytes) -> MetadataResponseTopic:
    topic = call.parts.metadata.image.topics_by_id.get(topic_id)
    if topic is None:
        return MetadataResponseTopic(ErrorCode.UNKNOWN_TOPIC_ID, None, topic_id)
    if not call.allows(Operation.DESCRIBE, Resource.TOPIC, topic.name):
        return MetadataResponseTopic(ErrorCode.TOPIC_AUTHORIZATION_FAILED, None, topic_id)
    return describe(call, topic)


async def _by_name(call: Call, names: list[str], create: bool) -> list[MetadataResponseTopic]:
    create = create and call.parts.config.settings.auto_create_topics_enable
    allowance = MAX_NEW_PARTITIONS
    described = []
    async for name in in_turns(names):
        try:
            if not call.allows(Operation.DESCRIBE, Resource.TOPIC, name):
                raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
            topic = call.parts.metadata.image.topics.get(name)
            if topic is None:
                topic = await _missing(call, name, create and allowance > 0)
                allowance -= len(topic.partitions)
                call.count_mutation(len(topic.partitions))
            described.append(describe(call, topic))
        except KafkaError as error:
            internal = name in INTERNAL_TOPICS
            described.append(MetadataResponseTopic(error.code, name, is_internal=internal))
    return described


async def _missing(call: Call, name: str, create: bool) -> Topic:
    if create and not call.allows_creating(name):
        raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
    check_name(name)
    if not create:
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
    try:
        return await call.parts.controller.ensure_topic(name)
    except KafkaError as error:
        if error.code in (ErrorCode.KAFKA_STORAGE_ERROR, ErrorCode.REQUEST_TIMED_OUT):
            raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE) from error  # which clients retry
        raise
