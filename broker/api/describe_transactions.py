"""DescribeTransactions: the state of transactional ids."""

from broker.requests.context import Call
from broker.requests.repeated_names import limit_repeats
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_transactions import (
    DescribeTransactionsRequest,
    DescribeTransactionsResponse,
    TopicData,
    TransactionState,
)
from protocol.topic_partition import by_topic


async def handle(request: DescribeTransactionsRequest, call: Call) -> DescribeTransactionsResponse:
    limit_repeats(request.transactional_ids)
    states = []
    async for name in in_turns(request.transactional_ids):
        try:
            states.append(await _describe(name, call))
        except KafkaError as error:
            states.append(TransactionState(error_code=error.code, transactional_id=name))
    return DescribeTransactionsResponse(transaction_states=states)


async def _describe(name: str, call: Call) -> TransactionState:
    if not call.allows(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, name):
        raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    machine = (await call.parts.transactions.settled_shard(name)).machine
    transaction = machine.transactions.get(name)
    if transaction is None:
        raise KafkaError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
    return TransactionState(
        transactional_id=name,
        transaction_state=transaction.status.label,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_start_time_ms=transaction.started_ms,
        producer_id=transaction.producer.id,
        producer_epoch=transaction.producer.epoch,
        topics=[
            TopicData(topic, indexes)
            for topic, indexes in by_topic(machine.unmarked(name)).items()
            if call.would_allow(Operation.DESCRIBE, Resource.TOPIC, topic)
        ],
    )
