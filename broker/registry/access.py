"""Who a caller is, by the rules of one of the broker's listeners, and what ACLs allow them.

A subject counts as a topic: `orders-key` and `orders-value` as `orders`, and any other as the topic
of its own name.
"""

import asyncio
import base64
import inspect
import re
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web

from broker.network import addresses
from broker.registry.errors import Code, RegistryError
from broker.registry.listener import Guard
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.workers import Workers
from broker.security.access import ANONYMOUS, CLUSTER_NAME, Authorizer, Operation, Resource
from broker.security.credentials import Credentials
from broker.security.exchange import AuthenticationFailed

if TYPE_CHECKING:
    from broker.security.sasl import Sasl


class Caller:
    def __init__(self, authorizer: Authorizer | None, principal: str, host: str) -> None:
        self._authorizer, self._principal, self._host = authorizer, principal, host

    def sees(self, subject: str) -> bool:
        """For lists, which leave out the rest without complaint."""
        return self._allows(Operation.DESCRIBE, subject, quiet=True)

    def require(self, operation: Operation, subject: str | None) -> None:
        """None stands for the whole registry, which counts as the cluster."""
        if not self._allows(operation, subject, quiet=False):
            what = "the cluster" if subject is None else f"the topic '{_topic_of(subject)}'"
            raise RegistryError(
                Code.FORBIDDEN, f"{self._principal} lacks {operation.name} on {what}."
            )

    def _allows(self, operation: Operation, subject: str | None, quiet: bool) -> bool:
        resource, name = (
            (Resource.CLUSTER, CLUSTER_NAME)
            if subject is None
            else (Resource.TOPIC, _topic_of(subject))
        )
        return self._authorizer is None or self._authorizer.allows(
            self._principal, self._host, operation, resource, name, quiet
        )


def _topic_of(subject: str) -> str:
    return re.sub(r"-(key|value)$", "", subject)


class Logins:
    def __init__(
        self, guard: Guard | None, authorizer: Authorizer | None, workers: Workers
    ) -> None:
        self.required = bool(guard and guard.authenticates)
        self.tls = guard.tls if guard else None
        self._guard, self._authorizer, self._workers = guard, authorizer, workers
        self._hashing = asyncio.Lock()  # guesses must not fill the broker's threads
        self._log = RateLimitedLog()

    async def caller(self, request: web.Request) -> Caller:
        host, principal = addresses.plain_host(request.remote or "0.0.0.0"), ANONYMOUS
        if self._guard and self._guard.sasl:
            principal = f"User:{await self._user(self._guard, self._guard.sasl, request, host)}"
        elif self.tls and self.tls.principal_of:
            connection = request.get_extra_info("ssl_object")
            if connection is None:
                raise ConnectionResetError
            if certificate := connection.getpeercert(binary_form=True):
                try:
                    principal = self.tls.principal_of(certificate)
                except AuthenticationFailed as error:
                    raise RegistryError(Code.UNAUTHORIZED, str(error)) from None
        return Caller(self._authorizer, principal, host)

    async def _user(self, guard: Guard, sasl: "Sasl", request: web.Request, host: str) -> str:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        with suppress(AuthenticationFailed, ValueError):
            if scheme.lower() == "bearer" and sasl.tokens:
                return (await sasl.tokens.validate(offered.strip())).user
            if scheme.lower() == "basic":
                user, _, password = base64.b64decode(offered).decode().partition(":")
                for mechanism in set(sasl.mechanisms) - {"OAUTHBEARER"}:
                    if await self._passes(sasl, Credentials(mechanism, user, password)):
                        return user
        if offered:
            guard.count_failure("HTTP")
            self._log.warning("schema registry login refused", host=host)
            await asyncio.sleep(sasl.failure_delay_ms / 1000)
        message = "The user and password, or the token, are missing or wrong."
        raise RegistryError(Code.UNAUTHORIZED, message)

    async def _passes(self, sasl: "Sasl", credentials: Credentials) -> bool:
        """Plays both sides of the mechanism's exchange."""
        login, check, challenge = credentials.login(), sasl.check(credentials.mechanism), b""
        with suppress(AuthenticationFailed):
            while not check.passed:
                async with self._hashing:
                    token = await self._workers.run(partial(login.step, challenge))
                answer = check.step(token or b"")
                challenge = await answer if inspect.isawaitable(answer) else answer
        return check.passed and check.user == credentials.user
