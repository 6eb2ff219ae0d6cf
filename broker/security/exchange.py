"""The two sides of a SASL exchange, whatever its mechanism."""

from typing import Protocol


class AuthenticationFailed(Exception):
    """The message may be logged and sent to the other side, so it holds no secret."""


class Login(Protocol):
    """The client's side. It serves one connection."""

    mechanism: str

    def step(self, challenge: bytes) -> bytes | None:
        """The next token, or None when done. Start with b"". Raises AuthenticationFailed."""


class Check(Protocol):
    """The broker's side. It serves one connection."""

    user: str | None  # only ever a user that exists, since a mistyped name may be a password
    passed: bool

    def step(self, token: bytes) -> bytes:
        """The answer to a token. Raises AuthenticationFailed."""


def refuse_impersonation(user: str, authorization_id: str) -> None:
    if authorization_id and authorization_id != user:
        raise AuthenticationFailed(
            "Authentication failed: "
            "Client requested an authorization id that is different from username"
        )
