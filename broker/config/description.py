"""A broker's settings, the cluster's defaults and a group's, as DescribeConfigs shows them."""

from collections.abc import Mapping

from broker.config.effective import EffectiveConfig, Entry, Source, Synonym, is_live, is_sensitive
from broker.config.group_keys import GROUP_KEYS
from broker.config.kinds import WireType
from broker.config.settings import DECLARED

# Kafka 4 has dropped this key, but it is the first place where Kafka UI looks for the version.
_VERSION = Entry(
    "inter.broker.protocol.version",
    "4.4",
    Source.DEFAULT,
    (),
    WireType.STRING,
    "The version of Apache Kafka that this broker behaves like.",
    read_only=True,
)


def describe_broker(config: EffectiveConfig) -> list[Entry]:
    entries = {_VERSION.name: _VERSION}
    for key in sorted({*DECLARED, *config.cluster, *config.broker} - entries.keys()):
        entry = _entry(key, config.synonyms(key), _value_in_force(config, key))
        if entry.source != Source.DEFAULT or not DECLARED[key].facts.hidden:
            entries[key] = entry
    return list(entries.values())


def describe_cluster_defaults(config: EffectiveConfig) -> list[Entry]:
    entries = []
    for key, text in sorted(config.cluster.items()):
        value = None if is_sensitive(key) else text
        entries.append(_entry(key, (Synonym(key, value, Source.DYNAMIC_CLUSTER),), value))
    return entries


def describe_group(config: EffectiveConfig, overrides: Mapping[str, str]) -> list[Entry]:
    entries = []
    for key, value in sorted(config.group_config(overrides).items()):
        declared = GROUP_KEYS[key]
        kind, text = declared.kind, declared.kind.show(value)
        synonyms: tuple[Synonym, ...]
        if declared.default_from:
            synonyms = config.synonyms(declared.default_from)
        else:
            synonyms = (Synonym(key, kind.show(declared.fixed_default), Source.DEFAULT),)
        if key in overrides:
            synonyms = (Synonym(key, text, Source.GROUP), *synonyms)
        entries.append(Entry(key, text, synonyms[0].source, synonyms, kind.wire_type, declared.doc))
    return entries


def _value_in_force(config: EffectiveConfig, key: str) -> str | None:
    if is_sensitive(key):
        return None
    if key == "broker.id":
        return str(config.settings.node_id)
    if key in DECLARED:
        return DECLARED[key].show(config.settings.value_of(key))
    return config.synonyms(key)[0].value


def _entry(key: str, synonyms: tuple[Synonym, ...], value: str | None) -> Entry:
    facts = DECLARED[key].facts if key in DECLARED else None
    return Entry(
        key,
        value,
        synonyms[0].source if synonyms else Source.DEFAULT,
        synonyms,
        facts.kind.wire_type if facts else WireType.UNKNOWN,
        facts.doc if facts else None,
        read_only=not is_live(key),
        sensitive=is_sensitive(key),
    )
