"""The keys that a topic can override, and the log settings that they add up to."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from broker.config.kinds import Boolean, Kind, ListOf, Long, Pattern, Text
from broker.config.settings import DECLARED, Declared, Settings
from storage.config import LogConfig


class TopicKey(Struct, frozen=True):
    kind: Kind
    doc: str
    defaults: tuple[Declared, ...] = ()  # broker settings, of which the first that is set wins
    fixed_default: Any = None  # for a key that has none
    hidden: bool = False

    def default_from(self, settings: Settings) -> Declared | None:
        return next((d for d in self.defaults if settings.value_of(d.key) is not None), None)

    def default(self, settings: Settings) -> Any:
        if not (declared := self.default_from(settings)):
            return self.fixed_default
        value = settings.value_of(declared.key)
        if declared.facts.topic == "retention.ms" and value < 0:
            return -1
        return value if declared.facts.unit_ms == 1 else value * declared.facts.unit_ms


def _inert(kind: Kind, default: Any) -> TopicKey:
    return TopicKey(kind, "Accepted and kept, with no effect.", fixed_default=default)


def _with_broker_defaults() -> dict[str, TopicKey]:
    defaults: dict[str, list[Declared]] = {}
    for declared in DECLARED.values():
        if declared.facts.topic:
            defaults.setdefault(declared.facts.topic, []).append(declared)
    topic_keys = {}
    for key, broker_keys in defaults.items():
        facts = broker_keys[0].facts
        kind = facts.topic_kind or facts.kind
        topic_keys[key] = TopicKey(kind, facts.doc, tuple(broker_keys), hidden=facts.hidden)
    return topic_keys


def _switch(doc: str) -> TopicKey:
    return TopicKey(Boolean(), doc, fixed_default=False)


def _schema_validation(part: str) -> TopicKey:
    doc = f"Refuse a record whose {part} has no schema id of the subject TOPIC-{part}."
    return TopicKey(Boolean(), doc, fixed_default=False, hidden=True)


_REPLICAS = ListOf(Pattern(r"\*|\d+:\d+", "partition:broker, or *"))

TOPIC_KEYS: Mapping[str, TopicKey] = _with_broker_defaults() | {
    "cordwood.retention.consumed.ms": TopicKey(
        Long(-1),
        "How long a segment stays once those groups have passed it; -1 for no such limit.",
        fixed_default=-1,
        hidden=True,
    ),
    "cordwood.retention.groups": TopicKey(
        ListOf(Text("a group id")),
        "Groups whose unfinished records retention does not delete.",
        fixed_default=(),
        hidden=True,
    ),
    "cordwood.key.schema.validation": _schema_validation("key"),
    "cordwood.value.schema.validation": _schema_validation("value"),
    "errors.deadletterqueue.group.enable": TopicKey(
        Boolean(), "Whether share groups may write dead letters here.", fixed_default=False
    ),
    "follower.replication.throttled.replicas": TopicKey(
        _REPLICAS, "The followers that are throttled, as partition:broker or *.", fixed_default=()
    ),
    "leader.replication.throttled.replicas": TopicKey(
        _REPLICAS, "The leaders that are throttled, as partition:broker or *.", fixed_default=()
    ),
    "local.retention.bytes": TopicKey(
        Long(-2),
        "How much of a tiered partition stays on disk; -2 for retention.bytes.",
        fixed_default=-2,
    ),
    "local.retention.ms": TopicKey(
        Long(-2),
        "The age at which a tiered segment leaves the disk; -2 for retention.ms.",
        fixed_default=-2,
    ),
    "remote.copy.lag.bytes": _inert(Long(-1), -1),
    "remote.copy.lag.ms": _inert(Long(-1), 0),
    "remote.log.copy.disable": _switch("Move no more segments to the bucket."),
    "remote.log.delete.on.disable": _switch("Delete the tiered records once tiering is off."),
    "remote.storage.enable": _switch("Let segments leave the disk once they are in the bucket."),
}


def log_config_of(values: Mapping[str, Any], syncs: bool, has_bucket: bool) -> LogConfig:
    """`values` has a value for every topic key. `syncs` is the broker's cordwood.fsync."""
    fields = {key.replace(".", "_"): value for key, value in values.items()}
    fields |= {
        "compact": "compact" in values["cleanup.policy"],
        "delete": "delete" in values["cleanup.policy"],
        "segment_bytes": values["internal.segment.bytes"] or values["segment.bytes"],
        "log_append_time": values["message.timestamp.type"] == "LogAppendTime",
        "write_caching": values["cordwood.write.caching"] or not syncs,
        "cleanup_on_time": values["cordwood.cleanup.on.time"],
        "retention_groups": values["cordwood.retention.groups"],
        "retention_consumed_ms": values["cordwood.retention.consumed.ms"],
        "schema_validation": tuple(
            part for part in ("key", "value") if values[f"cordwood.{part}.schema.validation"]
        ),
    }
    is_enabled = values["remote.storage.enable"]
    fields["tiered"] = is_enabled and has_bucket and not values["remote.log.copy.disable"]
    fields["drops_tiered"] = values["remote.log.delete.on.disable"] and not is_enabled
    for unit in ("ms", "bytes"):
        if fields[f"local_retention_{unit}"] == -2:
            fields[f"local_retention_{unit}"] = fields[f"retention_{unit}"]
    return LogConfig(**{name: fields[name] for name in LogConfig.__struct_fields__})
