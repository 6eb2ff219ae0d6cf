"""The two sides of a SASL exchange, whatever its mechanism."""

from collections.abc import Awaitable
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

    @property
    def user(self) -> str | None:
        """Only ever a user that exists, since a mistyped name may be a password."""

    @property
    def passed(self) -> bool: ...

    @property
    def expires(self) -> float | None:
        """When the credential does, in seconds since 1970."""

    def step(self, token: bytes) -> bytes | Awaitable[bytes]:
        """The answer to a token. Raises AuthenticationFailed."""


def unescaped(name: bytes) -> str:
    """A name as SCRAM and OAUTHBEARER spell it."""
    return name.replace(b"=2C", b",").replace(b"=3D", b"=").decode(errors="replace")


def refuse_impersonation(user: str, authorization_id: str) -> None:
    if authorization_id and authorization_id != user:
        raise AuthenticationFailed(
            "Authentication failed: "
            "Client requested an authorization id that is different from username"
        )
