"""SASL OAUTHBEARER (RFC 7628): the messages that carry a token. `tokens` judges the token."""

import re
from typing import TYPE_CHECKING

from broker.security.exchange import AuthenticationFailed, refuse_impersonation, unescaped

if TYPE_CHECKING:
    from broker.security.tokens import TokenValidator

MECHANISM = "OAUTHBEARER"

_FIRST = re.compile(rb"n,(?:a=([^\0,]++))?,\x01((?:[A-Za-z]++=[^\x01]*+\x01)*+)\x01")
_BEARER = re.compile(rb"(?:^|\x01)auth=(?i:bearer) ++([^\x01]++)")


class BearerLogin:
    mechanism = MECHANISM

    def __init__(self, token: str) -> None:
        self._messages = iter([f"n,,\x01auth=Bearer {token}\x01\x01".encode()])

    def step(self, challenge: bytes) -> bytes | None:
        # A challenge is a refusal, which the broker completes once it is acknowledged.
        return b"\x01" if challenge else next(self._messages, None)


class BearerCheck:
    def __init__(self, validator: "TokenValidator") -> None:
        self._validator = validator
        self.user: str | None = None
        self.passed = False
        self.expires: float | None = None

    async def step(self, token: bytes) -> bytes:
        first = _FIRST.fullmatch(token)
        if not (first and (offered := _BEARER.search(first[2]))):
            raise AuthenticationFailed(
                "Authentication failed during authentication due to invalid credentials "
                f"with SASL mechanism {MECHANISM}"
            )
        try:
            bearer = await self._validator.validate(offered[1].decode(errors="replace"))
        except AuthenticationFailed as error:
            raise TokenRefused(str(error)) from None
        self.user = bearer.user
        refuse_impersonation(bearer.user, unescaped(first[1] or b""))
        self.passed, self.expires = True, bearer.expires
        return b""


class TokenRefused(AuthenticationFailed):
    """The message is for the log. The client gets `challenge`, and the failure a round later."""

    challenge = '{"status":"invalid_token"}'
