"""Whether the HTTP API needs a token, and which."""

import os
from contextlib import suppress
from pathlib import Path

import structlog

from broker.config.loading import StaticConfig
from broker.runtime.errors import StartupError
from broker.security.exposure import uses_authentication

log = structlog.get_logger()

TOKEN_FILE = "admin.token"


def token_for(static: StaticConfig, exposed: bool) -> str | None:
    """`exposed` says that the port is open beyond loopback. Raises StartupError."""
    settings = static.settings
    if settings.cordwood_admin_token:
        return settings.cordwood_admin_token
    if not (exposed or uses_authentication(settings)):
        return None
    path = settings.data_dirs[0] / TOKEN_FILE
    try:
        token = _stored(path) or _store_new(path)
    except OSError as error:
        message = f"Cannot keep a token in {path}: {error.strerror}; set cordwood.admin.token"
        raise StartupError(message) from None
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
