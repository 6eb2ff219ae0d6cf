"""AddPartitionsToTxn: all of the partitions join the transaction, or none does."""

from collections.abc import Callable, Iterable

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.coordinator import partition_exists
from broker.coordinators.transactions.errors import error_code
from broker.coordinators.transactions.state import by_topic
from broker.metadata.topics import INTERNAL_TOPICS
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnTopicResult,
)
from protocol.topic_partition import TopicPartition


async def handle(request: AddPartitionsToTxnRequest, call: Call) -> AddPartitionsToTxnResponse:
    name = request.v3_and_below_transactional_id
    producer = Producer(request.v3_and_below_producer_id, request.v3_and_below_producer_epoch)
    asked = [(topic.name, topic.partitions) for topic in request.v3_and_below_topics]
    targets = {TopicPartition(topic, index) for topic, indexes in asked for index in indexes}
    if not call.allows(Operation.WRITE, Resource.TRANSACTIONAL_ID, name):
        return _reply(asked, lambda _: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    if refused := {target: code for target in targets if (code := _refusal(target, call))}:
        return _reply(
            by_topic(targets).items(),
            lambda target: refused.get(target, ErrorCode.OPERATION_NOT_ATTEMPTED),
        )
    result = ErrorCode.NONE
    try:
        await call.parts.transactions.add_partitions(name, producer, targets)
    except KafkaError as error:
        result = error_code(error, knows_fenced=call.version >= 2)
    return _reply(asked, lambda _: result)


def _refusal(target: TopicPartition, call: Call) -> ErrorCode:
    topic, _ = target
    if topic in INTERNAL_TOPICS or not call.allows(Operation.WRITE, Resource.TOPIC, topic):
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED
    if not partition_exists(call.parts.metadata.image, target):
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    return ErrorCode.NONE


def _reply(
    topics: Iterable[tuple[str, list[int]]], code_of: Callable[[TopicPartition], ErrorCode]
) -> AddPartitionsToTxnResponse:
    results = [
        AddPartitionsToTxnTopicResult(
            topic,
            [
                AddPartitionsToTxnPartitionResult(i, code_of(TopicPartition(topic, i)))
                for i in indexes
            ],
        )
        for topic, indexes in topics
    ]
    return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=results)
