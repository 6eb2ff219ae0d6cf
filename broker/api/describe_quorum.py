"""DescribeQuorum: who decides about metadata, and how far this broker has followed it.

Brokers run no Raft. The controller is shown as the leader and only voter, the other running brokers
as observers, and the metadata's revision as the offset. What this broker cannot know is -1.
"""

from broker.metadata.brokers import CONTROLLER
from broker.metadata.topics import NO_LEADER, RESERVED_NAME
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.describe_quorum import (
    DescribeQuorumRequest,
    DescribeQuorumResponse,
    Listener,
    Node,
    QuorumPartition,
    QuorumTopic,
    ReplicaState,
)

UNKNOWN = -1


async def handle(request: DescribeQuorumRequest, call: Call) -> DescribeQuorumResponse:
    if not call.allows(Operation.DESCRIBE, Resource.CLUSTER):
        return DescribeQuorumResponse(ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    asked = [
        (t.topic_name, [p.partition_index async for p in in_turns(t.partitions)])
        async for t in in_turns(request.topics)
    ]
    if asked != [(RESERVED_NAME, [0])]:
        code = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        topics = [
            QuorumTopic(name, [QuorumPartition(index, code) async for index in in_turns(indexes)])
            async for name, indexes in in_turns(asked)
        ]
        return DescribeQuorumResponse(topics=topics)
    quorum, nodes = _quorum(call), []
    if address := call.addresses().get(quorum.leader_id):
        listener = Listener(call.session.endpoint.name, address.host, address.port)
        nodes.append(Node(quorum.leader_id, [listener]))
    return DescribeQuorumResponse(topics=[QuorumTopic(RESERVED_NAME, [quorum])], nodes=nodes)


def _quorum(call: Call) -> QuorumPartition:
    image, here, now_ms = call.parts.metadata.image, call.parts.node_id, call.parts.clock.real_ms()
    leader = image.rows(CONTROLLER).get("id", (NO_LEADER, 0))[0] if image.clustered else here
    if leader == NO_LEADER:
        return QuorumPartition(0, ErrorCode.NOT_LEADER_OR_FOLLOWER, leader_id=NO_LEADER)
    states = {node_id: ReplicaState(node_id, log_end_offset=UNKNOWN) for node_id in image.brokers}
    for node_id in (leader, here):
        states[node_id] = ReplicaState(node_id, log_end_offset=image.revision)
    if leader == here:
        states[here].last_fetch_timestamp = states[here].last_caught_up_timestamp = now_ms
    return QuorumPartition(
        leader_id=leader,
        high_watermark=image.revision,
        current_voters=[states.pop(leader)],
        observers=[states[node_id] for node_id in sorted(states)],
    )
