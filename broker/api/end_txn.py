"""EndTxn: commit or abort."""

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.errors import error_code
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.end_txn import EndTxnRequest, EndTxnResponse

RAISES_EPOCH_SINCE = 5


async def handle(request: EndTxnRequest, call: Call) -> EndTxnResponse:
    if not call.allows(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id):
        return EndTxnResponse(error_code=ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    name, producer = request.transactional_id, Producer(request.producer_id, request.producer_epoch)
    try:
        if call.version >= RAISES_EPOCH_SINCE:
            producer = await call.parts.transactions.end_epoch(name, producer, request.committed)
        else:
            await call.parts.transactions.end(name, producer, request.committed)
    except KafkaError as error:
        return EndTxnResponse(error_code=error_code(error, knows_fenced=call.version >= 2))
    return EndTxnResponse(producer_id=producer.id, producer_epoch=producer.epoch)
