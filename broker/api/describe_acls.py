"""DescribeAcls: the ACLs that a filter selects, grouped by what they protect."""

from itertools import groupby

from msgspec.structs import astuple

from broker.requests.context import Call
from broker.security.access import Operation, Resource
from broker.security.acls import Filter
from broker.security.tables import ACLS
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_acls import (
    AclDescription,
    DescribeAclsRequest,
    DescribeAclsResource,
    DescribeAclsResponse,
)


def handle(request: DescribeAclsRequest, call: Call) -> DescribeAclsResponse:
    try:
        if call.parts.authorizer is None:
            message = "No Authorizer is configured on the broker"
            raise KafkaError(ErrorCode.SECURITY_DISABLED, message)
        call.require(Operation.DESCRIBE, Resource.CLUSTER)
        found = Filter(*astuple(request)).select(call.parts.metadata.image.rows(ACLS).values())
    except KafkaError as error:
        return DescribeAclsResponse(error_code=error.code, error_message=error.message)
    resources = [
        DescribeAclsResource(
            *target, [AclDescription(a.principal, a.host, a.operation, a.permission) for a in acls]
        )
        for target, acls in groupby(found, lambda acl: (acl.resource, acl.name, acl.pattern))
    ]
    return DescribeAclsResponse(resources=resources)
