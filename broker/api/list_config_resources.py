"""ListConfigResources: the topics, the brokers, and the groups that have settings of their own."""

from broker.metadata.image import GROUP_CONFIGS
from broker.requests.config_resources import BROKER, GROUP, TOPIC
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.list_config_resources import (
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)

KAFKAS_TYPES = {TOPIC, BROKER, GROUP, 8, 16}  # also loggers and client metrics


def handle(request: ListConfigResourcesRequest, call: Call) -> ListConfigResourcesResponse:
    if not call.allows(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER):
        return ListConfigResourcesResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    wanted, image = set(request.resource_types) or KAFKAS_TYPES, call.parts.metadata.image
    if not wanted <= KAFKAS_TYPES:
        return ListConfigResourcesResponse(error_code=ErrorCode.UNSUPPORTED_VERSION)
    names = {
        TOPIC: list(image.topics),
        BROKER: [str(node_id) for node_id in image.brokers],
        GROUP: list(image.rows(GROUP_CONFIGS)),
    }
    return ListConfigResourcesResponse(
        config_resources=[
            ConfigResource(name, kind) for kind in sorted(wanted) for name in names.get(kind, ())
        ]
    )
