"""InitProducerId: a new id for an idempotent producer, or the next epoch of a transactional one."""

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.errors import error_code
from broker.coordinators.transactions.state import NO_PRODUCER
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.init_producer_id import InitProducerIdRequest, InitProducerIdResponse


async def handle(request: InitProducerIdRequest, call: Call) -> InitProducerIdResponse:
    try:
        code, producer = ErrorCode.NONE, await _init(request, call)
    except KafkaError as error:
        code, producer = error_code(error, knows_fenced=call.version >= 4), NO_PRODUCER
    return InitProducerIdResponse(
        error_code=code, producer_id=producer.id, producer_epoch=producer.epoch
    )


async def _init(request: InitProducerIdRequest, call: Call) -> Producer:
    name = request.transactional_id
    _authorize(name, call)
    claimed = Producer(request.producer_id, request.producer_epoch)
    if (claimed.id == NO_PRODUCER.id) != (claimed.epoch == NO_PRODUCER.epoch):
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if name is None:
        return Producer(await call.parts.controller.next_producer_id(), 0)
    return await call.parts.transactions.init_producer(
        name, request.transaction_timeout_ms, claimed
    )


def _authorize(name: str | None, call: Call) -> None:
    if name is not None:
        if not call.allows(Operation.WRITE, Resource.TRANSACTIONAL_ID, name):
            raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    elif not (
        call.would_allow(Operation.IDEMPOTENT_WRITE, Resource.CLUSTER)
        or call.allows_some(Operation.WRITE, Resource.TOPIC)
    ):
        raise KafkaError(ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
