"""CreatePartitions: grows topics."""

from collections import Counter

from broker.metadata.controller import check_new_partition_count
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.create_partitions import (
    CreatePartitionsRequest,
    CreatePartitionsResponse,
    CreatePartitionsTopicResult,
)


async def handle(request: CreatePartitionsRequest, call: Call) -> CreatePartitionsResponse:
    mentions = Counter(topic.name for topic in request.topics)
    existing = call.parts.metadata.image.topics
    total = sum(
        max(topic.count - len(existing[topic.name].partitions), 0)
        for topic in request.topics
        if topic.name in existing
    )
    results = []
    async for name, asked in in_turns({topic.name: topic for topic in request.topics}.items()):
        chosen = asked.assignments
        try:
            if mentions[name] > 1:
                raise KafkaError(ErrorCode.INVALID_REQUEST, "The request names this topic twice.")
            call.require(Operation.ALTER, Resource.TOPIC, name)
            check_new_partition_count(total)
            call.check_mutation()
            added = await call.parts.controller.grow_topic(
                name,
                asked.count,
                None if chosen is None else [tuple(each.broker_ids) for each in chosen],
                validate_only=request.validate_only,
            )
            call.count_mutation(added)
            results.append(CreatePartitionsTopicResult(name))
        except KafkaError as error:
            results.append(CreatePartitionsTopicResult(name, error.code, error.message))
    return CreatePartitionsResponse(results=results)
