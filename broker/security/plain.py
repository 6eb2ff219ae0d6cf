"""SASL PLAIN (RFC 4616)."""

import hmac
from collections.abc import Mapping

from broker.security.exchange import AuthenticationFailed, refuse_impersonation


class PlainLogin:
    mechanism = "PLAIN"

    def __init__(self, user: str, password: str) -> None:
        self._tokens = iter([f"\0{user}\0{password}".encode()])

    def step(self, challenge: bytes) -> bytes | None:
        return next(self._tokens, None)


class PlainCheck:
    expires = None

    def __init__(self, passwords: Mapping[str, str]) -> None:
        self._passwords = passwords
        self.user: str | None = None
        self.passed = False

    def step(self, token: bytes) -> bytes:
        parts = token.split(b"\0", 3)
        if len(parts) != 3:
            raise AuthenticationFailed(
                f"Invalid SASL/PLAIN response: expected 3 tokens, got {len(parts)}"
            )
        authorization_id, user = (part.decode(errors="replace") for part in parts[:2])
        password = parts[2]
        if not (user and password):
            missing = "password" if user else "username"
            raise AuthenticationFailed(f"Authentication failed: {missing} not specified")
        self.user = user if user in self._passwords else None
        if not hmac.compare_digest(self._passwords.get(user, "").encode(), password):
            raise AuthenticationFailed("Authentication failed: Invalid username or password")
        refuse_impersonation(user, authorization_id)
        self.passed = True
        return b""
