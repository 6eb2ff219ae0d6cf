"""AlterPartitionReassignments: starts moving replicas. The controller completes each move."""

from functools import partial

from broker.metadata import leadership, placement
from broker.metadata.leadership import Conditions
from broker.metadata.topics import PartitionState, Topic
from broker.requests.context import Call
from broker.requests.partition_changes import change_partitions
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    AlterPartitionReassignmentsResponse,
    ReassignablePartitionResponse,
    ReassignableTopicResponse,
)


async def handle(
    request: AlterPartitionReassignmentsRequest, call: Call
) -> AlterPartitionReassignmentsResponse:
    may_resize = request.allow_replication_factor_change
    response = AlterPartitionReassignmentsResponse(0, may_resize, ErrorCode.NONE, None, [])
    if not call.allows(Operation.ALTER, Resource.CLUSTER):
        response.error_code = ErrorCode.CLUSTER_AUTHORIZATION_FAILED
    for topic in request.topics:
        targets = {each.partition_index: each.replicas for each in topic.partitions}
        refusals: dict[int, KafkaError | None]
        if response.error_code:
            refusals = dict.fromkeys(targets, KafkaError(ErrorCode(response.error_code)))
        else:
            move = partial(_move, call, targets, may_resize)
            refusals = await change_partitions(call, topic.name, targets, move)
        results = [
            ReassignablePartitionResponse(index, *((why.code, why.message) if why else (0, None)))
            for index, why in refusals.items()
        ]
        response.responses.append(ReassignableTopicResponse(topic.name, results))
    return response


def _move(
    call: Call,
    targets: dict[int, list[int] | None],
    may_resize: bool,
    topic: Topic,
    index: int,
    conditions: Conditions,
) -> PartitionState:
    state, target = topic.partitions[index], targets[index]
    if target is None:
        return leadership.cancel_reassignment(state, conditions)
    placement.check_assignment(call.parts.metadata.image.members, [tuple(target)], len(target))
    if not may_resize and len(target) != (factor := len(state.replicas) - len(state.removing)):
        message = f"The move would change the replication factor from {factor} to {len(target)}."
        raise KafkaError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
    return leadership.reassign(state, tuple(target), conditions)
