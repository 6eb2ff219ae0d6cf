"""CreateAcls: stores the valid ones. One that exists already counts as created."""

from msgspec.structs import astuple

from broker.requests.context import Call
from broker.security import acls
from broker.security.access import Operation, Resource
from broker.security.tables import Acl
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.create_acls import AclCreationResult, CreateAclsRequest, CreateAclsResponse


async def handle(request: CreateAclsRequest, call: Call) -> CreateAclsResponse:
    try:
        results = await _create(request, call)
    except KafkaError as error:
        results = [AclCreationResult(error.code, error.message)] * len(request.creations)
    return CreateAclsResponse(results=results)


async def _create(request: CreateAclsRequest, call: Call) -> list[AclCreationResult]:
    if call.parts.authorizer is None:
        raise KafkaError(ErrorCode.SECURITY_DISABLED, "No Authorizer is configured.")
    call.require(Operation.ALTER, Resource.CLUSTER)
    if len(request.creations) > acls.MAX_ACLS_PER_REQUEST:
        message = f"Cannot create more than {acls.MAX_ACLS_PER_REQUEST} ACLs in one request."
        raise KafkaError(ErrorCode.POLICY_VIOLATION, message)
    valid: list[Acl] = []
    results = []
    for creation in request.creations:
        try:
            valid.append(acls.validated(*astuple(creation)))
            results.append(AclCreationResult())
        except KafkaError as error:
            results.append(AclCreationResult(error.code, error.message))
    await acls.store(call.parts.metadata, valid, present=True)
    return results
