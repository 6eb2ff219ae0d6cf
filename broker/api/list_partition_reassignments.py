"""ListPartitionReassignments: the moves that are under way."""

from collections.abc import Iterable

from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    ListPartitionReassignmentsResponse,
    OngoingPartitionReassignment,
    OngoingTopicReassignment,
)


async def handle(
    request: ListPartitionReassignmentsRequest, call: Call
) -> ListPartitionReassignmentsResponse:
    if not call.allows(Operation.DESCRIBE, Resource.CLUSTER):
        return ListPartitionReassignmentsResponse(0, ErrorCode.CLUSTER_AUTHORIZATION_FAILED, None)
    image = call.parts.metadata.image
    wanted: list[tuple[str, Iterable[int]]]
    if request.topics is None:
        wanted = [(topic.name, range(len(topic.partitions))) for topic in image.topics.values()]
    else:
        wanted = [(topic.name, topic.partition_indexes) for topic in request.topics]
    topics = []
    async for name, indexes in in_turns(wanted):
        moves = [
            OngoingPartitionReassignment(
                index, list(state.replicas), list(state.adding), list(state.removing)
            )
            for index in indexes
            if (state := image.partition_state(name, index)) and (state.adding or state.removing)
        ]
        if moves:
            topics.append(OngoingTopicReassignment(name, moves))
    return ListPartitionReassignmentsResponse(0, ErrorCode.NONE, None, topics)
