"""AlterUserScramCredentials: sets and removes credentials, at most one for each user."""

from broker.metadata.image import Image
from broker.metadata.store import Changes
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security import scram
from broker.security.access import Operation, Resource
from broker.security.tables import CREDENTIALS, SCRAM_MECHANISMS, credential_row
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    AlterUserScramCredentialsResponse,
    AlterUserScramCredentialsResult,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)

_Alteration = ScramCredentialDeletion | ScramCredentialUpsertion


async def handle(
    request: AlterUserScramCredentialsRequest, call: Call
) -> AlterUserScramCredentialsResponse:
    alterations: list[_Alteration] = [*request.deletions, *request.upsertions]
    by_user: dict[str, list[_Alteration]] = {}
    async for alteration in in_turns(alterations):
        by_user.setdefault(alteration.name, []).append(alteration)
    return AlterUserScramCredentialsResponse(
        results=[await _alter(user, own, call) for user, own in by_user.items()]
    )


async def _alter(user: str, own: list[_Alteration], call: Call) -> AlterUserScramCredentialsResult:
    def decide(image: Image) -> Changes:
        changes = _changes(own[0], image)
        if len(own) > 1:
            message = "A user credential cannot be altered twice in the same request"
            raise KafkaError(ErrorCode.DUPLICATE_RESOURCE, message)
        return changes

    try:
        call.require(Operation.ALTER, Resource.CLUSTER)
        await call.parts.metadata.change(decide)
    except KafkaError as error:
        return AlterUserScramCredentialsResult(user, error.code, error.message)
    return AlterUserScramCredentialsResult(user, ErrorCode.NONE, None)


def _changes(alteration: _Alteration, image: Image) -> Changes:
    if not alteration.name:
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "Username must not be empty")
    if not (mechanism := SCRAM_MECHANISMS.get(alteration.mechanism)):
        raise KafkaError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "Unknown SCRAM mechanism")
    row = credential_row(alteration.name, mechanism)
    if isinstance(alteration, ScramCredentialDeletion):
        if row not in image.rows(CREDENTIALS):
            message = "Attempt to delete a user credential that does not exist"
            raise KafkaError(ErrorCode.RESOURCE_NOT_FOUND, message)
        return CREDENTIALS.delete(row)
    if alteration.iterations < scram.MIN_ITERATIONS:
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "Too few iterations")
    if alteration.iterations > scram.MAX_ITERATIONS:
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "Too many iterations")
    if not alteration.salted_password or len(alteration.salt) > scram.MAX_SALT_BYTES:
        message = f"A credential needs a password, and a salt of up to {scram.MAX_SALT_BYTES} bytes"
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, message)
    return CREDENTIALS.put(
        row,
        scram.credential_from(
            alteration.name,
            mechanism,
            alteration.salt,
            alteration.iterations,
            alteration.salted_password,
        ),
    )
