"""A listener's SASL mechanisms and their users, from its settings."""

from functools import partial

import structlog

from broker.config.other_images import JAAS_FILE
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.runtime.errors import StartupError
from broker.security import jaas
from broker.security.exchange import Check
from broker.security.listener_settings import ListenerSettings
from broker.security.plain import PlainCheck
from broker.security.scram import ScramCheck, new_credential
from broker.security.tables import CREDENTIALS, SCRAM_MECHANISMS, Credential, credential_row
from protocol.errors import KafkaError

log = structlog.get_logger()

MECHANISMS = ("PLAIN", *SCRAM_MECHANISMS.values())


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
        self._options = {each: jaas.options_for(settings, each) for each in self.mechanisms}
        self._passwords = {
            key.removeprefix("user_"): password
            for key, password in self._options.get("PLAIN", {}).items()
            if key.startswith("user_")
        }
        self._scram_users = settings.scram_users
        if self.mechanisms == ["PLAIN"] and not self._passwords:
            key = JAAS_FILE if settings.text(JAAS_FILE) else jaas.KEY
            raise settings.refusal(key, 'needs a user_NAME="PASSWORD" for PLAIN', "PLAIN")
        if "PLAIN" in self.mechanisms and not self._passwords:
            log.warning("PLAIN has no users", listener=settings.name)

    def check(self, mechanism: str, metadata: Metadata) -> Check:
        def find(user: str) -> Credential | None:
            return metadata.image.rows(CREDENTIALS).get(credential_row(user, mechanism))

        return PlainCheck(self._passwords) if mechanism == "PLAIN" else ScramCheck(mechanism, find)

    async def add_own_users(self, metadata: Metadata) -> None:
        """Adds the SCRAM users that the settings name, if they are missing."""
        for mechanism, options in self._options.items():
            if mechanism != "PLAIN":
                own = {options.get("username", ""): options.get("password", "")}
                for user, password in (own | self._scram_users).items():
                    if user and password:
                        await _add_if_missing(metadata, user, mechanism, password)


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
