"""Whether the HTTP API needs a token, which ones it takes, and what each allows."""

import hmac
import os
from contextlib import suppress
from pathlib import Path

import structlog

from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.runtime.errors import StartupError
from broker.security.exposure import uses_authentication

log = structlog.get_logger()

ADMIN = "admin"
ALLOWS = {ADMIN: ("metrics", "read", "write"), "read": ("metrics", "read"), "metrics": ("metrics",)}
_KEYS = {
    ADMIN: "cordwood.admin.token",
    "read": "cordwood.admin.read.token",
    "metrics": "cordwood.admin.metrics.token",
}


class Tokens:
    """Each is its setting, or else a file in the data directory, which is made if it is missing."""

    def __init__(self, static: StaticConfig, exposed: bool, reloader: Reloader) -> None:
        """`exposed` says that the port is open beyond loopback. Raises StartupError."""
        self._folder = static.settings.data_dirs[0]
        self.needed = exposed or uses_authentication(static.settings)
        self._by_role: dict[str, bytes] = {}
        reloader.watch("tokens", self._read, self._use)

    def role_of(self, offered: bytes) -> str | None:
        fitting = [role for role, own in self._by_role.items() if hmac.compare_digest(offered, own)]
        return fitting[0] if fitting else None

    def _use(self, by_role: dict[str, bytes]) -> None:
        self._by_role = by_role
        self.needed |= bool(by_role)  # so a reload never opens the port

    def _read(self, static: StaticConfig) -> dict[str, bytes]:
        given = {role: static.texts.get(key) for role, key in _KEYS.items()}
        if not (self.needed or any(given.values())):
            return {}
        tokens = {role: token or self._from_file(role) for role, token in given.items()}
        by_role = {role: token.encode() for role, token in tokens.items() if token}
        if len(set(by_role.values())) < len(by_role):
            raise StartupError(f"{', '.join(_KEYS.values())} must differ, as must their files")
        return by_role

    def _from_file(self, role: str) -> str | None:
        path = self._folder / f"{role}.token"
        try:
            token = _stored(path) or _store_new(path)
        except OSError as error:
            message = f"Cannot keep a token in {path}: {error.strerror}; set {_KEYS[role]}"
            if role == ADMIN:
                raise StartupError(message) from None
            log.warning("the HTTP API lacks a token", cause=message)
            return None
        if role == ADMIN:
            log.info("the HTTP API needs a token", file=str(path))
        return token


def _stored(path: Path) -> str | None:
    with suppress(FileNotFoundError):
        return path.read_text("utf-8-sig", "replace").strip()
    return None


def _store_new(path: Path) -> str:
    token = os.urandom(24).hex()
    path.unlink(missing_ok=True)  # an empty file may have a wider mode
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(f"{token}\n")
    return token
