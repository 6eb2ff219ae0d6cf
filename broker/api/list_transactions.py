"""ListTransactions: the transactional ids that this broker coordinates, filtered."""

from broker.coordinators.transactions.state import Status
from broker.requests.context import Call
from broker.runtime.patterns import compile_pattern
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.list_transactions import (
    ListTransactionsRequest,
    ListTransactionsResponse,
    TransactionState,
)

_LABELS = frozenset(status.label for status in Status)


async def handle(request: ListTransactionsRequest, call: Call) -> ListTransactionsResponse:
    pattern = request.transactional_id_pattern
    try:
        matches = compile_pattern(pattern) if pattern else None
    except KafkaError as error:
        return ListTransactionsResponse(error_code=error.code)
    labels, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    shards = await call.parts.transactions.shards()
    now_ms, min_age_ms = call.parts.clock.real_ms(), request.duration_filter
    states = [
        TransactionState(name, transaction.producer.id, transaction.status.label)
        for shard in shards
        for name, transaction in shard.machine.transactions.items()
        if (not labels or transaction.status.label in labels)
        and (not producer_ids or transaction.producer.id in producer_ids)
        and (min_age_ms < 0 or now_ms - transaction.started_ms > min_age_ms)
        and (matches is None or matches(name))
        and call.would_allow(Operation.DESCRIBE, Resource.TRANSACTIONAL_ID, name)
    ]
    return ListTransactionsResponse(
        unknown_state_filters=sorted(labels - _LABELS), transaction_states=states
    )
