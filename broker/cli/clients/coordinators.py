"""Sends a request to the coordinator of a group or a transactional id."""

import asyncio
from collections.abc import Callable
from typing import Any

from broker.cli.clients.client import RETRY_SECONDS, Client, check
from protocol.codec import Request
from protocol.errors import ErrorCode
from protocol.messages.find_coordinator import FindCoordinatorRequest

GROUP, TRANSACTION = 0, 1
ATTEMPTS = 40
_PASSING = (
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


async def ask_coordinator(
    client: Client,
    key: str,
    request: Request,
    part: Callable[[Any], Any] = lambda response: response,
    *,
    kind: int = GROUP,
    version: int | None = None,
) -> Any:
    """The `part` of the response that has the error code, which is raised unless it passes."""
    for _ in range(ATTEMPTS):
        answer = await client.call(FindCoordinatorRequest(key, kind), version=3)
        if not answer.error_code:
            answer = part(await client.call(request, (answer.host, answer.port), version=version))
        if answer.error_code not in _PASSING:
            break
        await asyncio.sleep(RETRY_SECONDS)
    check(answer)
    return answer
