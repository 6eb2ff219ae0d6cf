"""UnregisterBroker: forgets a broker that is stopped and holds nothing."""

from broker.metadata.forgetting import forget_broker
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.unregister_broker import UnregisterBrokerRequest, UnregisterBrokerResponse


async def handle(request: UnregisterBrokerRequest, call: Call) -> UnregisterBrokerResponse:
    try:
        call.require(Operation.ALTER, Resource.CLUSTER)
        await forget_broker(call.parts.metadata, request.broker_id)
    except KafkaError as error:
        return UnregisterBrokerResponse(error_code=error.code, error_message=error.message)
    return UnregisterBrokerResponse(error_message=None)
