"""ConsumerGroupHeartbeat: the one request of a member that the broker assigns partitions to."""

from broker.coordinators.groups.consumer.heartbeat import (
    check_request,
    heartbeat,
    patterns_to_match,
)
from broker.coordinators.groups.consumer.pending import Matches
from broker.coordinators.groups.table import Caller
from broker.metadata.image import Image
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse,
)


async def handle(
    request: ConsumerGroupHeartbeatRequest, call: Call
) -> ConsumerGroupHeartbeatResponse:
    parts, caller = call.parts, Caller(call.client_id, call.session.peer_host, call.version)
    try:
        call.require(Operation.READ, Resource.GROUP, request.group_id)
        for name in request.subscribed_topic_names or ():
            call.require(Operation.DESCRIBE, Resource.TOPIC, name)
        check_request(request, call.version, parts.config.settings.group_consumer_assignors)
        shard = await parts.groups.shard_for(request.group_id)
        image, patterns = parts.metadata.image, patterns_to_match(shard.machine.table, request)
        matches = await _match(patterns, image, call) if patterns else {}
        return await parts.groups.run(
            request.group_id, lambda step: heartbeat(step, request, caller, matches, image.revision)
        )
    except KafkaError as error:
        return ConsumerGroupHeartbeatResponse(error_code=error.code, error_message=error.message)


async def _match(patterns: set[str], image: Image, call: Call) -> Matches:
    """On a thread: matching takes linear time, but a large pattern on many topics adds up."""

    def match() -> dict[str, list[str]]:
        from broker.runtime.patterns import compile_pattern

        return {
            pattern: list(filter(compile_pattern(pattern), image.topics)) for pattern in patterns
        }

    return {
        pattern: frozenset(
            n for n in names if call.would_allow(Operation.DESCRIBE, Resource.TOPIC, n)
        )
        for pattern, names in (await call.parts.workers.run(match)).items()
    }
