"""A connection on a SASL listener: nothing but ApiVersions and the login, until that succeeds."""

import asyncio
from time import monotonic
from typing import Any

from broker.metadata.service import Metadata
from broker.network.frame_handler import Answer, Hangup, Reply
from broker.requests.context import Session
from broker.requests.dispatch import Dispatcher
from broker.requests.registry import Unserved, route_for
from broker.security.exchange import AuthenticationFailed, Check
from broker.security.sasl import Sasl
from protocol.api_keys import ApiKey
from protocol.codec import Response
from protocol.errors import ErrorCode, MalformedMessage
from protocol.header import RequestHeader, read_request_header, write_response_header
from protocol.messages.sasl_authenticate import SaslAuthenticateResponse
from protocol.messages.sasl_handshake import SaslHandshakeResponse


class SaslGate:
    """A `FrameHandler`."""

    def __init__(
        self, dispatcher: Dispatcher, session: Session, sasl: Sasl, metadata: Metadata
    ) -> None:
        self.max_frame_bytes = sasl.max_frame_bytes
        self._metadata = metadata
        self._session = session
        self._sasl = sasl
        self._dispatcher = dispatcher
        self._step = self._before_handshake
        self._open = False
        self._mechanism = ""
        self._check: Check

    def answer(self, frame: memoryview, now: float) -> Answer:
        return self._dispatcher.answer(frame, now) if self._open else self._step(frame)

    def may_overlap(self, frame: memoryview) -> bool:
        return self._open and self._dispatcher.may_overlap(frame)

    def end(self) -> None:
        self._dispatcher.end()

    def _before_handshake(self, frame: memoryview) -> Answer:
        if int.from_bytes(frame[:2]) == ApiKey.API_VERSIONS:
            return self._dispatcher.answer(frame, monotonic())
        header, request = _read(frame, ApiKey.SASL_HANDSHAKE)
        response = SaslHandshakeResponse(mechanisms=self._sasl.mechanisms)
        if request.mechanism not in self._sasl.mechanisms:
            response.error_code = ErrorCode.UNSUPPORTED_SASL_MECHANISM
            reason = f"it asked for the mechanism {request.mechanism[:40]!r}, which is not enabled"
            return self._turn_away(reason, _framed(header, response))
        self._mechanism = request.mechanism
        self._check = self._sasl.check(request.mechanism, self._metadata)
        self._step = self._token_in_request if header.api_version else self._bare_token
        return _framed(header, response)

    def _bare_token(self, frame: memoryview) -> Answer:
        try:
            token = self._answer_token(bytes(frame))
        except AuthenticationFailed as error:
            return self._turn_away(self._explain(error), b"")
        return len(token).to_bytes(4) + token

    def _token_in_request(self, frame: memoryview) -> Answer:
        header, request = _read(frame, ApiKey.SASL_AUTHENTICATE)
        try:
            token = self._answer_token(request.auth_bytes)
        except AuthenticationFailed as error:
            response = SaslAuthenticateResponse(ErrorCode.SASL_AUTHENTICATION_FAILED, str(error))
            return self._turn_away(self._explain(error), _framed(header, response))
        return _framed(header, SaslAuthenticateResponse(auth_bytes=token))

    def _answer_token(self, token: bytes) -> bytes:
        answer = self._check.step(token)
        if self._check.passed:
            self._session.principal = f"User:{self._check.user}"
            self.max_frame_bytes = self._dispatcher.max_frame_bytes
            self._open = True
        return answer

    def _explain(self, error: AuthenticationFailed) -> str:
        who = "an unknown user" if self._check.user is None else repr(self._check.user)
        return f"its {self._mechanism} login as {who} was refused: {error}"

    async def _turn_away(self, reason: str, farewell: bytes) -> Reply:
        """Nothing overlaps this wait, so a connection gets one guess."""
        delay_ms = self._metadata.image.config.settings.connection_failed_authentication_delay_ms
        await asyncio.sleep(delay_ms / 1000)
        raise Hangup(reason, farewell)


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
