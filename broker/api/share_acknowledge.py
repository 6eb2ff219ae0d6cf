"""ShareAcknowledge: a member accepts, releases, rejects or renews records, or ends its session."""

from broker.coordinators.share.sessions import CLOSING_EPOCH, OPENING_EPOCH
from broker.requests.context import Call
from broker.requests.share_exchange import ShareExchange
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.share_acknowledge import (
    PartitionData,
    ShareAcknowledgeRequest,
    ShareAcknowledgeResponse,
    ShareAcknowledgeTopicResponse,
)


async def handle(request: ShareAcknowledgeRequest, call: Call) -> ShareAcknowledgeResponse:
    try:
        exchange = ShareExchange(request, call)
        if request.share_session_epoch == OPENING_EPOCH:
            raise KafkaError(ErrorCode.INVALID_SHARE_SESSION_EPOCH)
        session = exchange.session()
    except KafkaError as error:
        return ShareAcknowledgeResponse(error_code=error.code, error_message=error.message)
    results = await exchange.acknowledge()
    if request.share_session_epoch == CLOSING_EPOCH:
        call.parts.shares.partitions.close_session(session)

    topics: dict[bytes, list[PartitionData]] = {}
    for key in exchange.batches:
        topics.setdefault(key.topic_id, []).append(answer := PartitionData(key.partition))
        if failure := results.get(key):
            answer.error_code, answer.error_message = failure.code, failure.message
            if leader := exchange.leader_after(failure.code, key):
                answer.current_leader = leader
    return ShareAcknowledgeResponse(
        acquisition_lock_timeout_ms=exchange.lock_ms,
        responses=[ShareAcknowledgeTopicResponse(*entry) for entry in topics.items()],
        node_endpoints=list(exchange.endpoints.values()),
    )
