"""ElectLeaders: back to the preferred replicas, or on with whichever replica is left."""

from broker.metadata import leadership
from broker.requests.context import Call
from broker.requests.partition_changes import change_partitions
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.elect_leaders import (
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionResult,
    ReplicaElectionResult,
    TopicPartitions,
)

ELECTIONS = {0: leadership.prefer, 1: leadership.elect_uncleanly}


async def handle(request: ElectLeadersRequest, call: Call) -> ElectLeadersResponse:
    asked = request.topic_partitions
    if not call.allows(Operation.ALTER, Resource.CLUSTER):
        return _refuse(asked or [], ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    if (elect := ELECTIONS.get(request.election_type)) is None:
        return _refuse(asked or [], ErrorCode.INVALID_REQUEST)
    everything = [
        TopicPartitions(topic.name, list(range(len(topic.partitions))))
        for topic in (call.parts.metadata.image.topics.values() if asked is None else ())
    ]
    results = []
    async for wanted in in_turns(asked or everything):
        refusals = await change_partitions(
            call,
            wanted.topic,
            wanted.partitions,
            lambda topic, index, conditions: elect(topic.partitions[index], conditions),
        )
        outcomes = [_outcome(index, refusal) for index, refusal in refusals.items()]
        if asked is None:
            outcomes = [o for o in outcomes if o.error_code != ErrorCode.ELECTION_NOT_NEEDED]
        results.append(ReplicaElectionResult(wanted.topic, outcomes))
    return ElectLeadersResponse(replica_election_results=results)


def _outcome(index: int, refusal: KafkaError | None) -> PartitionResult:
    if refusal is None:
        return PartitionResult(index, ErrorCode.NONE, None)
    return PartitionResult(index, refusal.code, refusal.message)


def _refuse(asked: list[TopicPartitions], code: ErrorCode) -> ElectLeadersResponse:
    results = [
        ReplicaElectionResult(each.topic, [PartitionResult(i, code, None) for i in each.partitions])
        for each in asked
    ]
    return ElectLeadersResponse(error_code=code, replica_election_results=results)
