"""Opens connections to brokers, with TLS and SASL as it is told, and reuses them."""

import asyncio
import os
import ssl
from collections import defaultdict
from functools import partial
from time import monotonic
from typing import NamedTuple

from broker.client.connection import Connection, HungUp, LoginFailed, R, TlsFailed, Unreachable
from broker.security.credentials import Credentials, TokenCredentials
from broker.security.exchange import AuthenticationFailed
from protocol.codec import Request
from protocol.messages.sasl_authenticate import SaslAuthenticateRequest, SaslAuthenticateResponse
from protocol.messages.sasl_handshake import SaslHandshakeRequest, SaslHandshakeResponse

MAX_IDLE_PER_BROKER = 8
RENEW_AFTER = 0.8  # of a login's lifetime

Address = tuple[str, int]


class Security(NamedTuple):
    tls: ssl.SSLContext | None = None
    sasl: Credentials | TokenCredentials | None = None

    @property
    def protocol(self) -> str:
        """As `security.protocol` names it."""
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")


class KafkaClient:
    """Every failure is an `Unreachable`, and nothing is tried twice."""

    def __init__(
        self, client_id: str, security: Security, connect_seconds: float, answer_seconds: float
    ) -> None:
        self._client_id, self.security = client_id, security
        self._connect_seconds, self._answer_seconds = connect_seconds, answer_seconds
        self._idle = defaultdict[Address, list[Connection]](list)

    async def connect(self, address: Address) -> Connection:
        """A connection that is ready for any request, and is the caller's to close."""
        try:
            # In a task of its own, which a timeout needs and a request's handler may not have.
            return await asyncio.create_task(self._connect(address))
        except TimeoutError:
            raise Unreachable(f"no answer in {self._connect_seconds:g} seconds") from None
        except ssl.SSLError as error:
            raise TlsFailed(error) from error
        except ConnectionResetError as error:
            raise HungUp("it hung up") from error
        except OSError as error:
            raise Unreachable(_cause(error)) from error
        except UnicodeError as error:
            raise Unreachable("that is not a host's name") from error

    async def call(
        self,
        address: Address,
        request: Request,
        kind: type[R],
        wait_seconds: float = 0,
        *,
        version: int | None = None,
    ) -> R:
        """On a connection that nobody else is waiting on, so calls may overlap."""
        idle = self._idle[address]
        while idle and idle[-1].closed:
            idle.pop()
        connection = idle.pop() if idle else await self.connect(address)
        try:
            return await connection.call(request, kind, wait_seconds, version=version, copy=True)
        finally:
            self.keep(address, connection)

    def keep(self, address: Address, connection: Connection) -> None:
        """Takes a connection back, for later calls."""
        idle = self._idle[address]
        idle.append(connection)
        if len(idle) > MAX_IDLE_PER_BROKER:
            idle.pop(0).close()

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()

    async def _connect(self, address: Address) -> Connection:
        connection = Connection(self._client_id, self._answer_seconds)
        async with asyncio.timeout(self._connect_seconds):
            loop = asyncio.get_running_loop()
            await loop.create_connection(lambda: connection, *address, ssl=self.security.tls)
            try:
                await connection.learn_versions()
                if self.security.sasl:
                    await _log_in(self.security.sasl, connection)
            except BaseException:
                connection.close()
                raise
        return connection


async def _log_in(credentials: Credentials | TokenCredentials, connection: Connection) -> None:
    began, lifetime_ms = monotonic(), 0
    try:
        handshake = SaslHandshakeRequest(credentials.mechanism)
        if (await connection.call(handshake, SaslHandshakeResponse)).error_code:
            raise AuthenticationFailed(f"it does not offer {credentials.mechanism}")
        login, challenge = credentials.login(), b""
        while (token := login.step(challenge)) is not None:
            reply = await connection.call(SaslAuthenticateRequest(token), SaslAuthenticateResponse)
            if reply.error_code:
                raise AuthenticationFailed(reply.error_message or "it refuses the credentials")
            challenge, lifetime_ms = bytes(reply.auth_bytes), reply.session_lifetime_ms
    except AuthenticationFailed as error:
        connection.close()
        raise LoginFailed(str(error)) from None
    if lifetime_ms:
        due = began + RENEW_AFTER * lifetime_ms / 1000
        connection.renewal = due, partial(_log_in, credentials)


def _cause(error: OSError) -> str:
    if not error.errno:  # the host has several addresses, and each failed
        return "nothing accepts the connection"
    return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
