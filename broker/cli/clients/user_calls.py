"""The requests behind `cordwood users`."""

import secrets

from broker.cli.clients.client import Client, check
from broker.security.scram import MIN_ITERATIONS, SALT_BYTES, salt_password
from broker.security.tables import SCRAM_MECHANISMS
from protocol.messages.alter_user_scram_credentials import (
    AlterUserScramCredentialsRequest,
    ScramCredentialDeletion,
    ScramCredentialUpsertion,
)
from protocol.messages.describe_user_scram_credentials import DescribeUserScramCredentialsRequest


async def mechanisms_by_user(client: Client) -> dict[str, list[int]]:
    # No names mean all. So does null, but Kafka never answers that when it refuses.
    response = await client.call(DescribeUserScramCredentialsRequest([]))
    check(response)
    return {
        each.user: sorted(info.mechanism for info in each.credential_infos)
        for each in sorted(response.results, key=lambda each: each.user)
    }


async def set_password(client: Client, name: str, password: str) -> None:
    """Only a salted key is sent. A request may name a user once, so each mechanism takes one."""
    for code, mechanism in SCRAM_MECHANISMS.items():
        salt = secrets.token_bytes(SALT_BYTES)
        salted = salt_password(mechanism, password, salt, MIN_ITERATIONS)
        upsertion = ScramCredentialUpsertion(name, code, MIN_ITERATIONS, salt, salted)
        check((await client.call(AlterUserScramCredentialsRequest([], [upsertion]))).results[0])


async def remove(client: Client, name: str, mechanisms: list[int]) -> None:
    for code in mechanisms:
        request = AlterUserScramCredentialsRequest([ScramCredentialDeletion(name, code)])
        check((await client.call(request)).results[0])
