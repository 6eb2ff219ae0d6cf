"""AddPartitionsToTxn: all of the partitions join the transaction, or none does."""

from collections.abc import Callable, Iterable

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.coordinator import partition_exists
from broker.coordinators.transactions.errors import error_code
from broker.metadata.topics import INTERNAL_TOPICS
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnPartitionResult,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnResponse,
    AddPartitionsToTxnResult,
    AddPartitionsToTxnTopicResult,
    AddPartitionsToTxnTransaction,
)
from protocol.topic_partition import TopicPartition, by_topic

FROM_BROKERS_SINCE = 4

Results = list[AddPartitionsToTxnTopicResult]


async def handle(request: AddPartitionsToTxnRequest, call: Call) -> AddPartitionsToTxnResponse:
    if call.version < FROM_BROKERS_SINCE:
        own = AddPartitionsToTxnTransaction(
            request.v3_and_below_transactional_id,
            request.v3_and_below_producer_id,
            request.v3_and_below_producer_epoch,
            topics=request.v3_and_below_topics,
        )
        return AddPartitionsToTxnResponse(results_by_topic_v3_and_below=await _add(own, call))
    if not call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER):
        return AddPartitionsToTxnResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    results = [
        AddPartitionsToTxnResult(each.transactional_id, await _add(each, call))
        async for each in in_turns(request.transactions)
    ]
    return AddPartitionsToTxnResponse(results_by_transaction=results)


async def _add(entry: AddPartitionsToTxnTransaction, call: Call) -> Results:
    name, producer = entry.transactional_id, Producer(entry.producer_id, entry.producer_epoch)
    asked = [(topic.name, topic.partitions) for topic in entry.topics]
    targets = {TopicPartition(topic, index) for topic, indexes in asked for index in indexes}
    # A broker asks only for producers that it has authorized itself.
    if call.version < FROM_BROKERS_SINCE and not call.allows(
        Operation.WRITE, Resource.TRANSACTIONAL_ID, name
    ):
        return await _results(asked, lambda _: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    if refused := {
        target: code async for target in in_turns(targets) if (code := _refusal(target, call))
    }:
        return await _results(
            by_topic(targets).items(),
            lambda target: refused.get(target, ErrorCode.OPERATION_NOT_ATTEMPTED),
        )
    try:
        coordinator, add = call.parts.transactions, not entry.verify_only
        failed = await coordinator.add_or_verify(name, producer, targets, add)
        code = ErrorCode.TRANSACTION_ABORTABLE
    except KafkaError as error:
        failed, code = targets, error_code(error, knows_fenced=call.version >= 2)
    return await _results(asked, lambda target: code if target in failed else ErrorCode.NONE)


def _refusal(target: TopicPartition, call: Call) -> ErrorCode:
    topic, _ = target
    if call.version < FROM_BROKERS_SINCE and (
        topic in INTERNAL_TOPICS or not call.allows(Operation.WRITE, Resource.TOPIC, topic)
    ):
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED
    if not partition_exists(call.parts.metadata.image, target):
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    return ErrorCode.NONE


async def _results(
    topics: Iterable[tuple[str, list[int]]], code_of: Callable[[TopicPartition], ErrorCode]
) -> Results:
    return [
        AddPartitionsToTxnTopicResult(
            topic,
            [
                AddPartitionsToTxnPartitionResult(i, code_of(TopicPartition(topic, i)))
                async for i in in_turns(indexes)
            ],
        )
        async for topic, indexes in in_turns(topics)
    ]
