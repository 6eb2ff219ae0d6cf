"""A connection on a SASL listener: nothing but ApiVersions and the login, until that succeeds.

A login may have a lifetime, within which the client logs in again on the same connection.
"""

import asyncio
import math
from collections.abc import Callable
from time import monotonic, time
from typing import Any

from broker.network.frame_handler import Answer, Hangup, Reply
from broker.requests.context import Session
from broker.requests.dispatch import Dispatcher
from broker.requests.registry import Unserved, route_for
from broker.security.exchange import AuthenticationFailed, Check
from broker.security.oauthbearer import TokenRefused
from broker.security.sasl import Sasl
from broker.security.tables import SCRAM_MECHANISMS, credential_row
from protocol.api_keys import ApiKey
from protocol.codec import Response
from protocol.errors import ErrorCode, MalformedMessage
from protocol.header import RequestHeader, read_request_header, write_response_header
from protocol.messages.sasl_authenticate import SaslAuthenticateResponse
from protocol.messages.sasl_handshake import SaslHandshakeResponse

_HANDSHAKE = int(ApiKey.SASL_HANDSHAKE).to_bytes(2)


class SaslGate:
    """A `FrameHandler`."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        session: Session,
        sasl: Sasl,
        count_failure: Callable[[str], None],
        close: Callable[[str], None],
    ) -> None:
        """`count_failure` is given a mechanism, and `close` why the connection is to end."""
        self.max_frame_bytes = sasl.max_frame_bytes
        self._dispatcher, self._session, self._sasl = dispatcher, session, sasl
        self._count_failure, self._close = count_failure, close
        self._step: Callable[[memoryview, float], Answer] = self._before_handshake
        self._open = False
        self._mechanism = ""
        self._check: Check
        self._user: str | None = None  # once it has logged in
        self._lifetime_ms = 0
        self._valid_until = math.inf  # on the monotonic clock
        self._expiry: asyncio.TimerHandle | None = None
        self._refusal: TokenRefused | None = None

    def answer(self, frame: memoryview, now: float) -> Answer:
        return self._step(frame, now)

    def may_overlap(self, frame: memoryview) -> bool:
        return self._open and self._dispatcher.may_overlap(frame)

    def end(self) -> None:
        self._dispatcher.end()
        self._sasl.scram_logins.discard(self._user_removed)
        if self._expiry:
            self._expiry.cancel()

    def _before_handshake(self, frame: memoryview, now: float) -> Answer:
        if int.from_bytes(frame[:2]) == ApiKey.API_VERSIONS:
            return self._dispatcher.answer(frame, now)
        header, request = _read(frame, ApiKey.SASL_HANDSHAKE)
        response = SaslHandshakeResponse(mechanisms=self._sasl.mechanisms)
        if request.mechanism not in self._sasl.mechanisms:
            self._count_failure("other")
            response.error_code = ErrorCode.UNSUPPORTED_SASL_MECHANISM
            reason = f"it asked for the mechanism {request.mechanism[:40]!r}, which is not enabled"
            return self._turn_away(reason, _framed(header, response))
        self._check = self._sasl.check(request.mechanism)
        if self._user is not None and request.mechanism != self._mechanism:
            self._check = _OtherMechanism(self._mechanism, request.mechanism)
        self._mechanism, self._open = request.mechanism, False
        self._step = self._token_in_request if header.api_version else self._bare_token
        return _framed(header, response)

    def _within_lifetime(self, frame: memoryview, now: float) -> Answer:
        """As in Kafka, a client that was idle for too long may still log in again."""
        if frame[:2] == _HANDSHAKE:
            return self._before_handshake(frame, now)
        if now > self._valid_until:
            raise Hangup(f"{self._user!r} did not log in again within connections.max.reauth.ms")
        return self._dispatcher.answer(frame, now)

    def _bare_token(self, frame: memoryview, _now: float) -> Answer:
        return self._exchange(None, bytes(frame))

    def _token_in_request(self, frame: memoryview, _now: float) -> Answer:
        if self._refusal and int.from_bytes(frame[:2]) != ApiKey.SASL_AUTHENTICATE:
            raise Hangup(self._explain(self._refusal))  # aiokafka takes a challenge for success
        header, request = _read(frame, ApiKey.SASL_AUTHENTICATE)
        return self._exchange(header, bytes(request.auth_bytes))

    async def _exchange(self, header: RequestHeader | None, token: bytes) -> Reply:
        """Without a header, tokens travel bare, and a failure has no words."""
        if self._refusal:
            return await self._refuse(header, self._refusal, self._refusal.challenge)
        try:
            stepped = self._check.step(token)
            answer = stepped if isinstance(stepped, bytes) else await stepped
            if self._check.passed and not self._session.closed:
                self._let_in()
        except AuthenticationFailed as error:
            self._count_failure(self._mechanism)
            if not isinstance(error, TokenRefused):
                return await self._refuse(header, error, str(error))
            self._refusal, answer = error, error.challenge.encode()
        if header is None:
            return len(answer).to_bytes(4) + answer
        lifetime_ms = self._lifetime_ms if self._open else 0
        return _framed(
            header, SaslAuthenticateResponse(auth_bytes=answer, session_lifetime_ms=lifetime_ms)
        )

    def _let_in(self) -> None:
        user = self._check.user
        assert user is not None
        if self._user not in (None, user):
            raise AuthenticationFailed(
                "Cannot change principals during re-authentication "
                f"from User.{self._user}: User.{user}"
            )
        self._user, self._session.principal = user, f"User:{user}"
        self.max_frame_bytes, self._open = self._dispatcher.max_frame_bytes, True
        if self._mechanism in SCRAM_MECHANISMS.values():
            self._sasl.scram_logins.add(credential_row(user, self._mechanism), self._user_removed)
        self._lifetime_ms = limit_ms = self._sasl.max_reauth_ms[self._mechanism]
        self._valid_until = monotonic() + limit_ms / 1000 if limit_ms else math.inf
        if self._check.expires is not None:
            token_ms = self._end_with_token(self._check.expires - time())
            self._lifetime_ms = min(token_ms, limit_ms or token_ms)
        self._step = self._within_lifetime if self._lifetime_ms else self._dispatcher.answer

    def _end_with_token(self, seconds_left: float) -> int:
        """Returns the lifetime to tell the client, which has the allowed skew as a margin."""
        assert self._sasl.tokens
        patience = seconds_left + self._sasl.tokens.skew_seconds
        if self._expiry:
            self._expiry.cancel()
        reason = f"the token of {self._user!r} has expired"
        self._expiry = asyncio.get_running_loop().call_later(patience, self._close, reason)
        return max(int((seconds_left if seconds_left > 0 else patience) * 1000), 1)

    def _user_removed(self) -> None:
        self._sasl.scram_logins.discard(self._user_removed)
        # Not at once: this may be within the turn of the request that removed it.
        asyncio.get_running_loop().call_soon(self._close, f"the user {self._user!r} was removed")

    def _explain(self, error: AuthenticationFailed) -> str:
        who = "an unknown user" if self._check.user is None else repr(self._check.user)
        return f"its {self._mechanism} login as {who} was refused: {error}"

    async def _refuse(
        self, header: RequestHeader | None, error: AuthenticationFailed, told: str
    ) -> Reply:
        response = SaslAuthenticateResponse(ErrorCode.SASL_AUTHENTICATION_FAILED, told)
        farewell = b"" if header is None else _framed(header, response)
        return await self._turn_away(self._explain(error), farewell)

    async def _turn_away(self, reason: str, farewell: bytes) -> Reply:
        """Nothing overlaps this wait, so a connection gets one guess."""
        self._open = False
        await asyncio.sleep(self._sasl.failure_delay_ms / 1000)
        raise Hangup(reason, farewell)


class _OtherMechanism:
    """A `Check` that nothing passes."""

    user, passed, expires = None, False, None

    def __init__(self, first: str, now: str) -> None:
        self._message = (
            f"SASL mechanism '{now}' requested by client is not supported "
            f"for re-authentication of mechanism '{first}'"
        )

    def step(self, token: bytes) -> bytes:
        raise AuthenticationFailed(self._message)


def _read(frame: memoryview, expected: ApiKey) -> tuple[RequestHeader, Any]:
    key, version = int.from_bytes(frame[:2]), int.from_bytes(frame[2:4])
    if key != expected:
        raise Hangup(f"it has not logged in, and sent API key {key} in place of {expected.name}")
    try:
        route = route_for(key, version)
        header, position = read_request_header(frame, 0, route.flexible_request)
        return header, route.decode(frame, position)
    except Unserved as error:
        raise Hangup(str(error)) from None
    except MalformedMessage:  # its details might quote a password
        raise Hangup(f"it sent a malformed {expected.name} request") from None


def _framed(header: RequestHeader, response: Response) -> bytes:
    route = route_for(header.api_key, header.api_version)
    reply = route.frame(
        write_response_header(header.correlation_id, route.flexible_response), response
    )
    assert isinstance(reply, bytes)
    return reply
