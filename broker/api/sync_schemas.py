"""SyncSchemas: another broker's schema registry catches up with `_schemas`, or writes to it."""

from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.sync_schemas import SyncSchemasRequest, SyncSchemasResponse


async def handle(request: SyncSchemasRequest, call: Call) -> SyncSchemasResponse:
    try:
        call.require(Operation.CLUSTER_ACTION, Resource.CLUSTER)
        return await call.parts.schemas.store.leader.sync(request)
    except KafkaError as error:
        return SyncSchemasResponse(error.code)
