"""Gathers the settings that a broker starts with: overrides, environment, file, defaults."""

import re
from collections.abc import Mapping
from pathlib import Path

from broker.config import foreign
from broker.config.environment import read_environment
from broker.config.given import Given
from broker.config.listeners import Conflict
from broker.config.properties import read_properties
from broker.config.settings import DECLARED, BadValue, validated
from broker.config.topic_keys import TOPIC_KEYS
from broker.errors import StartupError

_FOR_LISTENER = r"(listener\.name\..+?\.)((?:ssl|sasl)\..+)"


class StaticConfig:
    """What the broker was started with. Building one raises StartupError."""

    def __init__(self, everything: list[Given]) -> None:
        """Of two values for a key, the later wins."""
        self.given: dict[str, Given] = {}  # by the key's proper name; tidied, and all in use
        self.inert: list[str] = []  # Kafka's keys that mean nothing here
        self.unknown: list[Given] = []
        for given in everything:
            self._sort(given)
        if (old := self.given.get("broker.id")) and old.text != "-1":
            self.given.setdefault("node.id", old)
        self.texts = {key: given.text for key, given in self.given.items() if key in DECLARED}
        try:
            self.settings = validated(self.texts)
        except BadValue as error:
            raise _refusal(self.given[error.key], error.problem) from None
        except Conflict as error:
            raise StartupError(f"{self.origin_of(error.key)}: {error}") from None

    def origin_of(self, key: str) -> str:
        return self.given[key].origin if key in self.given else "default"

    def listener_setting(
        self, listener_name: str, key: str, mechanism: str | None = None
    ) -> str | None:
        """The text of a declared `key` as it applies to one listener; its default if not set."""
        prefix = f"listener.name.{listener_name}."
        prefixes = [f"{prefix}{mechanism}.", prefix, ""] if mechanism else [prefix, ""]
        for each in prefixes:
            if given := self.given.get(each.lower() + key):
                return given.text
        return DECLARED[key].show(DECLARED[key].default)

    def _sort(self, given: Given) -> None:
        name = given.key.lower()
        prefix, key = match.groups() if (match := re.fullmatch(_FOR_LISTENER, name)) else ("", name)
        if key in TOPIC_KEYS and TOPIC_KEYS[key].defaults:
            key = TOPIC_KEYS[key].defaults[0].key
        if declared := DECLARED.get(key):
            text = declared.facts.kind.tidy(given.text)
            if not text and declared.default is None:
                self.given.pop(prefix + key, None)
            else:
                self.given[prefix + key] = Given(given.key, text, given.origin)
        elif foreign.is_about_security(key) and not foreign.is_harmless(key, given.text):
            raise StartupError(
                f"{given.origin}: {given.key} is a security setting that cordwood cannot honour"
            )
        elif foreign.is_about_security(key) or foreign.is_inert(key):
            self.inert.append(given.key)
        else:
            self.unknown.append(given)


def load(
    file: Path | None, overrides: Mapping[str, str], environ: Mapping[str, str]
) -> StaticConfig:
    return StaticConfig(
        [
            *(read_properties(file) if file else ()),
            *read_environment(environ),
            *(Given(key, text, "--override") for key, text in dict(overrides).items()),
        ]
    )


def _refusal(given: Given, problem: str) -> StartupError:
    return StartupError(f"{given.origin}: {given.key} {problem}, but is {given.text[:200]!r}")
