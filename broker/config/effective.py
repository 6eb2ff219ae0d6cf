"""The settings in force: a topic's over this broker's, over the cluster's, over the static ones."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct

from broker.config.group_keys import GROUP_KEYS
from broker.config.inert_keys import INERT_KEYS
from broker.config.kinds import Kind, WireType
from broker.config.loading import StaticConfig
from broker.config.settings import DECLARED, validated
from broker.config.topic_keys import TOPIC_KEYS, log_config_of
from protocol.codec import MAX_STRING_BYTES
from protocol.errors import ErrorCode, KafkaError
from storage.config import LogConfig

CACHED_LOG_CONFIGS = 4096


class Source(IntEnum):
    """As DescribeConfigs numbers them."""

    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_CLUSTER = 3
    STATIC = 4
    DEFAULT = 5
    GROUP = 8


class Synonym(Struct, frozen=True):
    name: str
    value: str | None
    source: Source


class Entry(Struct, frozen=True):
    """A setting as it is described. A sensitive one has no value."""

    name: str
    value: str | None
    source: Source
    synonyms: tuple[Synonym, ...]  # every value that applies, the winner first
    wire_type: WireType
    doc: str | None
    read_only: bool = False
    sensitive: bool = False


class EffectiveConfig:
    def __init__(
        self, static: StaticConfig, cluster: Mapping[str, str], broker: Mapping[str, str]
    ) -> None:
        self.static = static
        self.cluster = cluster
        self.broker = broker
        dynamic = usable_live_settings(cluster) | usable_live_settings(broker)
        self.settings = validated({**static.texts, **dynamic}) if dynamic else static.settings
        self._log_config = lru_cache(CACHED_LOG_CONFIGS)(
            lambda overrides: log_config_of(
                self._topic_values(dict(overrides)),
                self.settings.cordwood_fsync,
                bool(self.settings.cordwood_bucket_url),
            )
        )

    def log_config(self, topic_overrides: Mapping[str, str]) -> LogConfig:
        return self._log_config(frozenset(topic_overrides.items()))

    def group_config(self, overrides: Mapping[str, str]) -> Mapping[str, Any]:
        """A value for every group key. A stored key that this version lacks is passed over."""
        if not overrides:
            return self._group_defaults
        known = overrides.keys() & GROUP_KEYS.keys()
        own = {key: GROUP_KEYS[key].value(self.settings, overrides[key]) for key in known}
        return self._group_defaults | own

    def check_topic(self, overrides: Mapping[str, str | None]) -> dict[str, str]:
        """The overrides as they should be stored. Raises KafkaError."""
        checked = {}
        for key, text in overrides.items():
            if key not in TOPIC_KEYS:
                raise KafkaError(
                    ErrorCode.INVALID_CONFIG, f"Unknown topic config name: {key[:200]}"
                )
            if text is None:
                raise KafkaError(ErrorCode.INVALID_CONFIG, f"The value of {key} is null.")
            if len(text.encode()) > MAX_STRING_BYTES:  # appends can make it so
                raise KafkaError(ErrorCode.INVALID_CONFIG, f"The value of {key} is too long.")
            check_value(TOPIC_KEYS[key].kind, key, text, ErrorCode.INVALID_CONFIG)
            checked[key] = text
        values = self._topic_values(checked)
        if values["min.compaction.lag.ms"] > values["max.compaction.lag.ms"]:
            message = "min.compaction.lag.ms is above max.compaction.lag.ms."
            raise KafkaError(ErrorCode.INVALID_CONFIG, message)
        if values["remote.storage.enable"]:
            self._check_tiering(values)
        return checked

    def _check_tiering(self, values: Mapping[str, Any]) -> None:
        if not self.settings.cordwood_bucket_url:
            message = "remote.storage.enable cannot be true: cordwood.bucket.url is not set."
            raise KafkaError(ErrorCode.INVALID_CONFIG, message)
        for key in ("retention.ms", "retention.bytes"):
            local, total = values[f"local.{key}"], values[key]
            if (
                total >= 0
                and (local == -1 or local > total)
                and "delete" in values["cleanup.policy"]
            ):
                raise KafkaError(ErrorCode.INVALID_CONFIG, f"local.{key} is above {key}.")

    def describe_topic(self, overrides: Mapping[str, str], hidden_too: bool = False) -> list[Entry]:
        entries = []
        for key, entry in self._default_topic_entries.items():
            if key in overrides:
                kind = TOPIC_KEYS[key].kind
                value = kind.show(kind.parse(overrides[key]))
                synonyms = (Synonym(key, value, Source.TOPIC), *entry.synonyms)
                entries.append(Entry(key, value, Source.TOPIC, synonyms, kind.wire_type, entry.doc))
            elif hidden_too or entry.source != Source.DEFAULT or not TOPIC_KEYS[key].hidden:
                entries.append(entry)
        return entries

    def topic_origin(self, key: str, overrides: Mapping[str, str]) -> str:
        """Where a topic's value of `key` comes from, in words."""
        if key in overrides:
            return "topic setting"
        if not (declared := TOPIC_KEYS[key].default_from(self.settings)):
            return "default"
        return self.origin(declared.key)

    def origin(self, name: str) -> str:
        """The same for a broker's setting."""
        source = next(self._values(name)).source
        if source == Source.DYNAMIC_BROKER:
            return f"{name}, set live for this broker"
        if source == Source.DYNAMIC_CLUSTER:
            return f"{name}, set live for the cluster"
        if source == Source.STATIC:
            given = self.static.given[name]
            return f"{given.key} in {given.origin}"
        return "default"

    def synonyms(self, key: str) -> tuple[Synonym, ...]:
        """The values of a broker key and of the keys that it falls back on, the winner first."""
        own = tuple(self._values(key))
        topic = DECLARED[key].facts.topic if key in DECLARED else None
        if not own or not topic:  # Kafka lists the fallbacks only of a key that has a value
            return own
        names = [declared.key for declared in TOPIC_KEYS[topic].defaults]
        return own + tuple(s for name in names[names.index(key) + 1 :] for s in self._values(name))

    def _values(self, key: str) -> Iterator[Synonym]:
        declared = DECLARED.get(key)
        layers = [
            (self.broker.get(key), Source.DYNAMIC_BROKER),
            (self.cluster.get(key), Source.DYNAMIC_CLUSTER),
            (self.static.texts.get(key), Source.STATIC),
            (declared.show(declared.default) if declared else None, Source.DEFAULT),
        ]
        for text, source in layers:
            if text is not None:
                yield Synonym(key, None if is_sensitive(key) else text, source)

    @cached_property
    def _group_defaults(self) -> dict[str, Any]:
        return {key: group_key.value(self.settings) for key, group_key in GROUP_KEYS.items()}

    @cached_property
    def _topic_defaults(self) -> dict[str, Any]:
        return {key: topic_key.default(self.settings) for key, topic_key in TOPIC_KEYS.items()}

    @cached_property
    def _default_topic_entries(self) -> dict[str, Entry]:
        entries = {}
        for key, topic_key in sorted(TOPIC_KEYS.items()):
            kind, value = topic_key.kind, self._topic_defaults[key]
            synonyms = self.synonyms(topic_key.defaults[0].key) if topic_key.defaults else ()
            source = synonyms[0].source if synonyms else Source.DEFAULT
            text = None if value is None else kind.show(value)
            entries[key] = Entry(key, text, source, synonyms, kind.wire_type, topic_key.doc)
        return entries

    def _topic_values(self, overrides: Mapping[str, str]) -> dict[str, Any]:
        parsed = {key: TOPIC_KEYS[key].kind.parse(text) for key, text in overrides.items()}
        return self._topic_defaults | parsed


def is_live(key: str) -> bool:
    return key in DECLARED and DECLARED[key].facts.live


def usable_live_settings(texts: Mapping[str, str]) -> dict[str, str]:
    """Kafka, or a release in which a key had no effect, may have stored a value that we refuse."""
    return readable(texts, {key: DECLARED[key].facts.kind for key in filter(is_live, texts)})


def readable(texts: Mapping[str, str], kinds: Mapping[str, Kind]) -> dict[str, str]:
    """Those of the texts that have a kind, and are of that kind."""
    usable = {}
    for key in filter(kinds.__contains__, texts):
        with suppress(ValueError):
            kinds[key].parse(texts[key])
            usable[key] = texts[key]
    return usable


def is_sensitive(key: str) -> bool:
    """A key that we know nothing about may hold a secret."""
    return DECLARED[key].facts.sensitive if key in DECLARED else key not in INERT_KEYS


def check_value(kind: Kind, key: str, text: str, code: ErrorCode) -> None:
    try:
        kind.parse(text)
    except ValueError as error:
        message = f"Invalid value {text[:200]} for configuration {key}: it {error}."
        raise KafkaError(code, message) from None
