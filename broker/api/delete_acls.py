"""DeleteAcls: removes the ACLs that each filter selects, and lists them."""

import asyncio

from msgspec.structs import astuple

from broker.requests.context import Call
from broker.security import acls
from broker.security.access import Operation, Resource
from broker.security.tables import ACLS, Acl
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.delete_acls import (
    DeleteAclsFilterResult,
    DeleteAclsMatchingAcl,
    DeleteAclsRequest,
    DeleteAclsResponse,
)


async def handle(request: DeleteAclsRequest, call: Call) -> DeleteAclsResponse:
    try:
        results = await _delete(request, call)
    except KafkaError as error:
        results = [DeleteAclsFilterResult(error.code, error.message)] * len(request.filters)
    return DeleteAclsResponse(filter_results=results)


async def _delete(request: DeleteAclsRequest, call: Call) -> list[DeleteAclsFilterResult]:
    if call.parts.authorizer is None:
        raise KafkaError(ErrorCode.SECURITY_DISABLED, "No Authorizer is configured.")
    call.require(Operation.ALTER, Resource.CLUSTER)
    existing = call.parts.metadata.image.rows(ACLS).values()
    doomed: list[Acl] = []
    results = []
    for each in request.filters:
        try:
            found = acls.Filter(*astuple(each)).select(existing)
        except KafkaError as error:
            results.append(DeleteAclsFilterResult(error.code, error.message))
            continue
        doomed += found
        if len(doomed) > (limit := acls.MAX_ACLS_PER_REQUEST):
            message = f"Cannot remove more than {limit} acls in a single delete operation."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        matches = [DeleteAclsMatchingAcl(ErrorCode.NONE, None, *astuple(acl)) for acl in found]
        results.append(DeleteAclsFilterResult(matching_acls=matches))
        await asyncio.sleep(0)  # each filter looks at every ACL
    await acls.store(call.parts.metadata, doomed, present=False)
    return results
