"""AddOffsetsToTxn: the group's partition of `__consumer_offsets` joins the transaction."""

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.errors import error_code
from broker.metadata.topics import OFFSETS_TOPIC
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest, AddOffsetsToTxnResponse
from protocol.topic_partition import TopicPartition


async def handle(request: AddOffsetsToTxnRequest, call: Call) -> AddOffsetsToTxnResponse:
    name, parts = request.transactional_id, call.parts
    if not call.allows(Operation.WRITE, Resource.TRANSACTIONAL_ID, name):
        return AddOffsetsToTxnResponse(error_code=ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    if not call.allows(Operation.READ, Resource.GROUP, request.group_id):
        return AddOffsetsToTxnResponse(error_code=ErrorCode.GROUP_AUTHORIZATION_FAILED)
    producer = Producer(request.producer_id, request.producer_epoch)
    try:
        index = await parts.groups.partition_for(request.group_id)
        await parts.transactions.add_partitions(
            name, producer, [TopicPartition(OFFSETS_TOPIC, index)]
        )
    except KafkaError as error:
        return AddOffsetsToTxnResponse(error_code=error_code(error, knows_fenced=call.version >= 2))
    return AddOffsetsToTxnResponse()
