"""DescribeUserScramCredentials: which mechanisms each user has. Never a salt or a key."""

from collections import Counter
from collections.abc import Mapping

from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from broker.security.tables import CREDENTIALS, SCRAM_MECHANISMS, Credential, credential_row
from protocol.errors import ErrorCode
from protocol.messages.describe_user_scram_credentials import (
    CredentialInfo,
    DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
)
from protocol.messages.describe_user_scram_credentials import (
    DescribeUserScramCredentialsResult as Result,
)


async def handle(
    request: DescribeUserScramCredentialsRequest, call: Call
) -> DescribeUserScramCredentialsResponse:
    names = [user.name for user in request.users or ()]
    if not call.allows(Operation.DESCRIBE, Resource.CLUSTER):
        code = ErrorCode.CLUSTER_AUTHORIZATION_FAILED
        results = [Result(name, code, None) for name in names]
        return DescribeUserScramCredentialsResponse(0, code, None, results)
    stored = call.parts.metadata.image.rows(CREDENTIALS)
    asked = Counter(names or sorted({credential.user for credential in stored.values()}))
    results = [_describe(name, times, stored) async for name, times in in_turns(asked.items())]
    return DescribeUserScramCredentialsResponse(results=results)


def _describe(name: str, times_asked: int, stored: Mapping[str, Credential]) -> Result:
    if times_asked > 1:
        message = "Cannot describe SCRAM credentials for the same user twice in a single request"
        return Result(name, ErrorCode.DUPLICATE_RESOURCE, f"{message}: {name[:500]}")
    infos = [
        CredentialInfo(code, credential.iterations)
        for code, mechanism in SCRAM_MECHANISMS.items()
        if (credential := stored.get(credential_row(name, mechanism)))
    ]
    if not infos:
        message = "Attempt to describe a user credential that does not exist"
        return Result(name, ErrorCode.RESOURCE_NOT_FOUND, f"{message}: {name[:500]}")
    return Result(name, credential_infos=infos)
