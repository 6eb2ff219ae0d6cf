"""A listener's SASL mechanisms and their users, from its settings."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import structlog

from broker.config.docker_images import JAAS_FILE
from broker.config.reloading import Reloader
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.runtime.errors import StartupError
from broker.runtime.extras import require_extra
from broker.runtime.workers import Workers
from broker.security import jaas, oauthbearer
from broker.security.credentials import MECHANISMS
from broker.security.exchange import Check
from broker.security.listener_settings import ListenerSettings
from broker.security.plain import PlainCheck
from broker.security.scram import ScramCheck, new_credential
from broker.security.scram_logins import ScramLogins
from broker.security.tables import CREDENTIALS, SCRAM_MECHANISMS, Credential, credential_row
from protocol.errors import KafkaError

if TYPE_CHECKING:
    from broker.security.tokens import TokenValidator

log = structlog.get_logger()


def enabled_mechanisms(settings: ListenerSettings) -> list[str]:
    """Raises StartupError."""
    key = "sasl.enabled.mechanisms"
    enabled = list(dict.fromkeys(word.upper() for word in settings.words(key)))
    if not enabled or not set(enabled).issubset(MECHANISMS):
        problem = f"must list some of {', '.join(MECHANISMS)}, but is {settings.text(key)[:200]!r}"
        raise settings.refusal(key, problem)
    return enabled


class Sasl:
    def __init__(self, settings: ListenerSettings) -> None:
        """Raises StartupError."""
        self.mechanisms = enabled_mechanisms(settings)
        self.max_frame_bytes = int(settings.text("sasl.server.max.receive.size"))
        self.max_reauth_ms = {
            each: int(settings.text("connections.max.reauth.ms", each)) for each in self.mechanisms
        }
        self.scram_logins = ScramLogins()
        self.tokens = _validator(settings) if oauthbearer.MECHANISM in self.mechanisms else None
        options = {each: jaas.options_for(settings, each) for each in self.mechanisms}
        self._passwords = {
            key.removeprefix("user_"): password
            for key, password in options.get("PLAIN", {}).items()
            if key.startswith("user_")
        }
        self._own_users = list(own_users(settings))
        if self.mechanisms == ["PLAIN"] and not self._passwords:
            key = JAAS_FILE if settings.text(JAAS_FILE) else jaas.KEY
            raise settings.refusal(key, 'needs a user_NAME="PASSWORD" for PLAIN', "PLAIN")
        if "PLAIN" in self.mechanisms and not self._passwords:
            log.warning("PLAIN has no users", listener=settings.name)

    async def start(self, metadata: Metadata, workers: Workers, reloader: Reloader) -> None:
        """Raises StartupError."""
        self._metadata = metadata
        metadata.listeners.append(self.scram_logins.follow)
        if self.tokens:
            self.tokens.start(workers, reloader)
        for user, mechanism, password in self._own_users:
            await _add_if_missing(metadata, user, mechanism, password)

    @property
    def failure_delay_ms(self) -> int:
        return self._metadata.image.config.settings.connection_failed_authentication_delay_ms

    def check(self, mechanism: str) -> Check:
        def find(user: str) -> Credential | None:
            return self._metadata.image.rows(CREDENTIALS).get(credential_row(user, mechanism))

        if self.tokens and mechanism == oauthbearer.MECHANISM:
            return oauthbearer.BearerCheck(self.tokens)
        return PlainCheck(self._passwords) if mechanism == "PLAIN" else ScramCheck(mechanism, find)


def own_users(settings: ListenerSettings) -> Iterator[tuple[str, str, str]]:
    """The SCRAM users that the settings name: each with a mechanism and a password."""
    for mechanism in enabled_mechanisms(settings):
        if mechanism in SCRAM_MECHANISMS.values():
            options = jaas.options_for(settings, mechanism)
            own = {options.get("username", ""): options.get("password", "")}
            for user, password in (own | settings.scram_users).items():
                if user and password:
                    yield user, mechanism, password


def _validator(settings: ListenerSettings) -> "TokenValidator":
    require_extra("oauth", f"{oauthbearer.MECHANISM} in sasl.enabled.mechanisms")
    from broker.security.tokens import TokenValidator

    return TokenValidator(settings)


async def _add_if_missing(metadata: Metadata, user: str, mechanism: str, password: str) -> None:
    if credential_row(user, mechanism) in metadata.image.rows(CREDENTIALS):
        return
    try:
        await metadata.change(partial(_adding, new_credential(user, mechanism, password)))
    except KafkaError as error:
        raise StartupError(f"Cannot add the SCRAM user {user}: {error.message}") from None
    log.info("SCRAM user added", user=user, mechanism=mechanism)


def _adding(credential: Credential, image: Image) -> Changes:
    exists = credential.row in image.rows(CREDENTIALS)
    return {} if exists else CREDENTIALS.put(credential.row, credential)
