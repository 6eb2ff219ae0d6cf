"""ListConfigResources: the topics and brokers, which are all that has settings here."""

from broker.requests.config_resources import BROKER, TOPIC
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.list_config_resources import (
    ConfigResource,
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
)

KAFKAS_TYPES = {TOPIC, BROKER, 8, 16, 32}  # also loggers, client metrics and groups


def handle(request: ListConfigResourcesRequest, call: Call) -> ListConfigResourcesResponse:
    if not call.allows(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER):
        return ListConfigResourcesResponse(error_code=ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    wanted, image = set(request.resource_types) or KAFKAS_TYPES, call.parts.metadata.image
    if not wanted <= KAFKAS_TYPES:
        return ListConfigResourcesResponse(error_code=ErrorCode.UNSUPPORTED_VERSION)
    names = {TOPIC: list(image.topics), BROKER: [str(node_id) for node_id in image.brokers]}
    return ListConfigResourcesResponse(
        config_resources=[
            ConfigResource(name, kind) for kind in sorted(wanted) for name in names.get(kind, ())
        ]
    )
