"""Gathers the settings that a broker starts with: overrides, environment, file, defaults."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from broker.config import inert_keys, security_keys, spelling
from broker.config.docker_images import ImageVariables, is_image_key
from broker.config.environment import read_sources
from broker.config.given import Given
from broker.config.kinds import Text
from broker.config.listeners import Conflict
from broker.config.security_keys import split_prefix
from broker.config.settings import DECLARED, BadValue, check_together, validated
from broker.config.topic_keys import TOPIC_KEYS
from broker.runtime.errors import StartupError

MAX_UNKNOWN_KEYS = 200


def load(
    file: Path | None, overrides: Mapping[str, str], environ: Mapping[str, str]
) -> "StaticConfig":
    """Raises StartupError."""
    given = read_sources(file, environ)
    given += (Given(key, text, "--override") for key, text in dict(overrides).items())
    return StaticConfig(given)


class StaticConfig:
    """What the broker was started with.

    A setting stops start-up only if it asks for something that the broker would fail to give.
    """

    def __init__(self, everything: Iterable[Given]) -> None:
        """Of two values for a key, the later wins."""
        self.given: dict[str, Given] = {}  # those in use, tidied, by the key's proper name
        self.inert: list[str] = []  # Kafka's keys that mean nothing here
        self.unknown: list[Given] = []
        self.ignored: list[tuple[Given, str]] = []  # mistakes that do no harm, and what each is
        self.scram_users: dict[str, str] = {}  # to be added if missing, with their passwords
        everything = list(everything)
        _refuse_placeholders(everything)
        security = []
        for given in everything:
            if security_keys.is_about_security(given.key.lower()):
                security.append(given)
            else:
                self._sort(given.key.lower(), given)
        if (old := self.given.get("broker.id")) and old.text != "-1":
            self.given.setdefault("node.id", old)
        self._validate()
        self._sort_security(security)  # which needs to know the listeners
        self._validate()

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

    def _validate(self) -> None:
        self.texts = {key: given.text for key, given in self.given.items() if key in DECLARED}
        try:
            self.settings = validated(self.texts)
            check_together(self.settings)
        except BadValue as error:
            raise _bad_value(self.given[error.key], error.problem) from None
        except Conflict as error:
            raise StartupError(f"{self.origin_of(error.key)}: {error}") from None

    def _sort(self, name: str, given: Given) -> None:
        prefix, key = split_prefix(name)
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
        elif security_keys.is_about_security(key):
            if not security_keys.is_harmless(key, Text().tidy(given.text)):
                raise _cannot_honour(given, key)
            self.inert.append(given.key)
        elif inert_keys.is_inert(key):
            self._check_inert(key, given)
        elif key == "export":
            raise StartupError(f"{given.origin}: this is no shell script; remove the word export")
        elif spelling.resembles_security_key(key):
            raise _cannot_honour(given, key)
        elif len(self.unknown) < MAX_UNKNOWN_KEYS:
            self.unknown.append(given)
        else:
            problem = (
                f"more than {MAX_UNKNOWN_KEYS} unknown keys, so these are no broker's settings"
            )
            raise StartupError(f"{given.origin}: {problem}")

    def _check_inert(self, key: str, given: Given) -> None:
        try:
            if kind := inert_keys.LIVE_KINDS.get(key):
                kind.parse(kind.tidy(given.text))
        except ValueError as error:
            self.ignored.append((given, f"it has no effect here, and in Kafka it {error}"))
        else:
            self.inert.append(given.key)

    def _sort_security(self, security: Iterable[Given]) -> None:
        settings = self.settings

        def by_name(listed: Iterable[Given]) -> dict[str, Given]:
            return {security_keys.proper_name(each.key, settings): each for each in listed}

        written = by_name(security)
        image = ImageVariables(written, settings.endpoints)
        between_brokers = settings.inter_broker_listener_name or "INTERNAL"
        implied = by_name(image.tls_settings()) | by_name(
            image.sasl_settings(between_brokers, bool(settings.cordwood_jaas_file))
        )
        self.scram_users = image.scram_users()
        merged = implied | written
        has_oauth = any(security_keys.turns_on_oauth(k, each.text) for k, each in merged.items())
        for name, given in merged.items():
            if is_image_key(name):
                continue
            try:
                self._sort(name, given)
                self._check_security_value(name)
            except StartupError:
                if security_keys.bears_on_a_listener(name, settings, has_oauth):
                    raise
                self.given.pop(name, None)
                self.ignored.append((given, "it applies to no listener in use"))

    def _check_security_value(self, name: str) -> None:
        if not (given := self.given.get(name)):
            return
        prefix, key = split_prefix(name)
        names = [endpoint.name for endpoint in self.settings.endpoints]
        if prefix and not any(security_keys.is_for(prefix, each) for each in names):
            raise StartupError(f"{given.origin}: {given.key} is for none of {', '.join(names)}")
        try:
            DECLARED[key].facts.kind.parse(given.text)
        except ValueError as error:
            raise _bad_value(given, str(error)) from None


def _refuse_placeholders(everything: Sequence[Given]) -> None:
    """Kafka's `config.providers` fill these in. Taken as it stands, one could become a password."""
    if any(each.key.lower() == "config.providers" and each.text for each in everything):
        for given in everything:
            if "${" in given.text:
                problem = "has a ${...} for config.providers, which cordwood cannot honour"
                raise StartupError(f"{given.origin}: {given.key} {problem}")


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
