"""DescribeClientQuotas: there are none, but `kafka-configs` asks before it describes a user."""

from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.describe_client_quotas import (
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
)


def handle(request: DescribeClientQuotasRequest, call: Call) -> DescribeClientQuotasResponse:
    if not call.allows(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER):
        return DescribeClientQuotasResponse(0, ErrorCode.CLUSTER_AUTHORIZATION_FAILED, None, None)
    return DescribeClientQuotasResponse()
