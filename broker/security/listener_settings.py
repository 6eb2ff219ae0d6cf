"""The security settings of one listener, and refusals that say where each was set."""

import copy
from typing import Self

from broker.config.loading import StaticConfig
from broker.config.settings import Endpoint
from broker.runtime.errors import StartupError


class ListenerSettings:
    def __init__(self, static: StaticConfig, endpoint: Endpoint) -> None:
        self._static = static
        self.name = endpoint.name
        self.has_tls = endpoint.has_tls
        self.has_sasl = endpoint.has_sasl
        self.scram_users = static.scram_users
        self.prefix = f"listener.name.{endpoint.name.lower()}."

    def text(self, key: str, mechanism: str | None = None) -> str:
        """Empty if the key has no value."""
        return self._static.listener_setting(self.name, key, mechanism) or ""

    def words(self, key: str, mechanism: str | None = None) -> list[str]:
        return [word.strip() for word in self.text(key, mechanism).split(",") if word.strip()]

    def reloaded(self, static: StaticConfig) -> Self:
        """The same listener, in settings that may have been read again."""
        other = copy.copy(self)
        other._static = static
        return other

    def store_files(self, static: StaticConfig) -> list[str]:
        current = self.reloaded(static)
        return [current.text(f"ssl.{store}.location") for store in ("keystore", "truststore")]

    def has_own(self, key: str, mechanism: str | None = None) -> bool:
        infix = f"{mechanism.lower()}." if mechanism else ""
        return self.prefix + infix + key in self._static.given

    def refusal(self, key: str, problem: str, mechanism: str | None = None) -> StartupError:
        names = [f"{self.prefix}{mechanism.lower()}.{key}"] if mechanism else []
        names += [self.prefix + key, key]
        for name in names:
            if given := self._static.given.get(name):
                return StartupError(f"{given.origin}: {given.key} {problem} (listener {self.name})")
        return StartupError(f"{names[0] if mechanism else key} {problem} (listener {self.name})")
