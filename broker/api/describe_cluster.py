"""DescribeCluster: the cluster's id and brokers, and for our own commands this broker's health."""

from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.describe_cluster import (
    DescribeClusterBroker,
    DescribeClusterRequest,
    DescribeClusterResponse,
    Unwell,
)

BROKERS, CONTROLLERS = 1, 2


def handle(request: DescribeClusterRequest, call: Call) -> DescribeClusterResponse:
    if request.endpoint_type != BROKERS:
        known = request.endpoint_type == CONTROLLERS
        code = ErrorCode.MISMATCHED_ENDPOINT_TYPE if known else ErrorCode.UNSUPPORTED_ENDPOINT_TYPE
        return DescribeClusterResponse(
            error_code=code, error_message="This is a broker's endpoint."
        )
    parts = call.parts
    image = parts.metadata.image
    members = image.members
    response = DescribeClusterResponse(
        cluster_id=parts.cluster_id,
        controller_id=parts.node_id,
        brokers=[
            DescribeClusterBroker(node_id, address.host, address.port, members[node_id].rack)
            for node_id, address in sorted(call.addresses().items())
        ],
    )
    if request.include_fenced_brokers:  # a broker's addresses go with its lease
        response.brokers += [
            DescribeClusterBroker(node_id, "", -1, members[node_id].rack, is_fenced=True)
            for node_id in sorted(members.keys() - image.brokers.keys() - call.addresses().keys())
        ]
    if request.include_health and call.allows(Operation.DESCRIBE, Resource.CLUSTER):
        response.uses_etcd = image.clustered
        response.unwell = [Unwell(each.kind, each.text) for each in parts.health.reasons()]
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.authorized_operations(Resource.CLUSTER)
    return response
