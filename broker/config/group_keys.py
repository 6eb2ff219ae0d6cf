"""The keys that a group can override. To add one, declare it in `GROUP_KEYS`.

A coordinator reads a group's values with `image.group_config(group_id)[key]`.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from broker.config.kinds import MINUTE_MS, Boolean, Choice, Int, Kind, OffsetReset, Pattern
from broker.config.settings import DECLARED, Settings


class GroupKey(Struct, frozen=True):
    kind: Kind
    doc: str
    default_from: str | None = None  # a broker key
    fixed_default: Any = None  # for a key that has none
    between: tuple[str, str] | None = None  # the broker keys that bound a group's own value
    below: str | None = None  # a group key whose value must be greater

    def value(self, settings: Settings, override: str | None = None) -> Any:
        """An override that was stored under wider bounds counts as the nearest bound."""
        if override is None:
            return settings.value_of(self.default_from) if self.default_from else self.fixed_default
        value = self.kind.parse(override)
        if self.between:
            low, high = map(settings.value_of, self.between)
            return min(max(value, low), high)
        return value


def _like(broker_key: str, *, bounded: bool = False, below: str | None = None) -> GroupKey:
    """The bounds of `group.consumer.X` are `group.consumer.min.X` and `group.consumer.max.X`."""
    facts = DECLARED[broker_key].facts
    _, family, name = broker_key.split(".", 2)
    between = (f"group.{family}.min.{name}", f"group.{family}.max.{name}") if bounded else None
    return GroupKey(
        Int(1) if bounded else facts.kind, facts.doc, broker_key, between=between, below=below
    )


GROUP_KEYS: Mapping[str, GroupKey] = {
    "consumer.assignment.interval.ms": GroupKey(
        Int(0, 15_000), "Accepted and kept, with no effect.", fixed_default=1000
    ),
    "consumer.heartbeat.interval.ms": _like(
        "group.consumer.heartbeat.interval.ms", bounded=True, below="consumer.session.timeout.ms"
    ),
    "consumer.session.timeout.ms": _like("group.consumer.session.timeout.ms", bounded=True),
    "cordwood.share.retry.backoff.max.ms": GroupKey(
        Int(0), "The longest that doubling makes the back-off.", fixed_default=5 * MINUTE_MS
    ),
    "cordwood.share.retry.backoff.ms": GroupKey(
        Int(0), "How long a record waits after its first failed delivery.", fixed_default=0
    ),
    "errors.deadletterqueue.copy.record.enable": GroupKey(
        Boolean(),
        "Whether a dead letter has the record's key, value and headers.",
        fixed_default=False,
    ),
    "errors.deadletterqueue.topic.name": GroupKey(
        Pattern(r"(?!__)[a-zA-Z0-9._-]{0,249}", "a topic's name that does not start with __"),
        "The topic for a share group's dead letters, if it has one.",
        fixed_default="",
    ),
    "share.assignment.interval.ms": GroupKey(
        Int(0, 15_000), "Accepted and kept, with no effect.", fixed_default=1000
    ),
    "share.auto.offset.reset": GroupKey(
        OffsetReset(), "Where a share group starts in a partition.", fixed_default="latest"
    ),
    "share.delivery.count.limit": _like("group.share.delivery.count.limit", bounded=True),
    "share.heartbeat.interval.ms": _like(
        "group.share.heartbeat.interval.ms", bounded=True, below="share.session.timeout.ms"
    ),
    "share.isolation.level": GroupKey(
        Choice("read_committed", "read_uncommitted"),
        "Whether a share group gets records of open and aborted transactions.",
        fixed_default="read_uncommitted",
    ),
    "share.partition.max.record.locks": _like(
        "group.share.partition.max.record.locks", bounded=True
    ),
    "share.record.lock.duration.ms": _like("group.share.record.lock.duration.ms", bounded=True),
    "share.renew.acknowledge.enable": GroupKey(
        Boolean(), "Whether members may renew their locks.", fixed_default=True
    ),
    "share.session.timeout.ms": _like("group.share.session.timeout.ms", bounded=True),
}
