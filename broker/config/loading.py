"""Gathers the settings that a broker starts with: overrides, environment, file, defaults."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from broker.config import spelling, undeclared_keys
from broker.config.environment import implied_listeners, read_environment
from broker.config.given import Given
from broker.config.kinds import Text
from broker.config.listeners import Conflict
from broker.config.properties import read_properties
from broker.config.settings import DECLARED, BadValue, check_together, validated
from broker.config.topic_keys import TOPIC_KEYS
from broker.runtime.errors import StartupError

KAFKAS_DEFAULT_LISTENERS = "PLAINTEXT://:9092"
MAX_UNKNOWN_KEYS = 200

_FOR_LISTENER = r"(listener\.name\..+?\.)((?:ssl|sasl|principal|connections|max|num)\..+)"


def load(
    file: Path | None, overrides: Mapping[str, str], environ: Mapping[str, str]
) -> "StaticConfig":
    """Raises StartupError."""
    given = list(read_properties(file)) if file else []
    if all(each.text == KAFKAS_DEFAULT_LISTENERS for each in given if each.key == "listeners"):
        given += implied_listeners(environ)
    given += read_environment(environ)
    given += (Given(key, text, "--override") for key, text in dict(overrides).items())
    return StaticConfig(given)


class StaticConfig:
    """What the broker was started with."""

    def __init__(self, everything: Iterable[Given]) -> None:
        """Of two values for a key, the later wins."""
        self.given: dict[str, Given] = {}  # those in use, tidied, by the key's proper name
        self.inert: list[str] = []  # Kafka's keys that mean nothing here
        self.unknown: list[Given] = []
        for given in everything:
            self._sort(given)
        if (old := self.given.get("broker.id")) and old.text != "-1":
            self.given.setdefault("node.id", old)
        self.texts = {key: given.text for key, given in self.given.items() if key in DECLARED}
        try:
            self.settings = validated(self.texts)
            check_together(self.settings)
        except BadValue as error:
            raise _bad_value(self.given[error.key], error.problem) from None
        except Conflict as error:
            raise StartupError(f"{self.origin_of(error.key)}: {error}") from None
        for name, given in self.given.items():
            self._check_listener_setting(name, given)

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
        prefix, key = split_prefix(given.key.lower())
        if key in TOPIC_KEYS and TOPIC_KEYS[key].defaults:
            key = TOPIC_KEYS[key].defaults[0].key
        if prefix and key.startswith(("max.", "num.")):  # limits for one listener
            self.inert.append(given.key)
        elif declared := DECLARED.get(key):
            text = declared.facts.kind.tidy(given.text)
            if not text and declared.default is None:
                self.given.pop(prefix + key, None)
            else:
                self.given[prefix + key] = Given(given.key, text, given.origin)
        elif undeclared_keys.is_about_security(key):
            if not undeclared_keys.is_harmless(key, Text().tidy(given.text)):
                raise _cannot_honour(given, key)
            self.inert.append(given.key)
        elif undeclared_keys.is_inert(key):
            self.inert.append(given.key)
        elif spelling.resembles_security_key(key):
            raise _cannot_honour(given, key)
        elif len(self.unknown) < MAX_UNKNOWN_KEYS:
            self.unknown.append(given)
        else:
            problem = (
                f"more than {MAX_UNKNOWN_KEYS} unknown keys, so these are no broker's settings"
            )
            raise StartupError(f"{given.origin}: {problem}")

    def _check_listener_setting(self, name: str, given: Given) -> None:
        prefix, key = split_prefix(name)
        if not prefix:
            return
        names = [listener.name for listener in self.settings.listeners]
        if not any(prefix.startswith(f"listener.name.{each.lower()}.") for each in names):
            raise StartupError(f"{given.origin}: {given.key} is for none of {', '.join(names)}")
        try:
            DECLARED[key].facts.kind.parse(given.text)
        except ValueError as error:
            raise _bad_value(given, str(error)) from None


def split_prefix(name: str) -> tuple[str, str]:
    """The `listener.name.X.` that a name may start with, and the key after it."""
    match = re.fullmatch(_FOR_LISTENER, name)
    return (match[1], match[2]) if match else ("", name)


def _bad_value(given: Given, problem: str) -> StartupError:
    secret = (
        declared := DECLARED.get(split_prefix(given.key.lower())[1])
    ) and declared.facts.sensitive
    found = "" if secret else f", but is {given.text[:200]!r}"
    return StartupError(f"{given.origin}: {given.key} {problem}{found}")


def _cannot_honour(given: Given, key: str) -> StartupError:
    message = f"{given.origin}: {given.key} is a security setting that cordwood cannot honour"
    if spelling.resembles_security_key(key):
        message += f"; did you mean {spelling.nearest(key)}?"
    return StartupError(message)
