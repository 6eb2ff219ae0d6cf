"""The keys that a group can override. To add one, declare it in `GROUP_KEYS`.

A coordinator reads a group's values with `image.group_config(group_id)[key]`.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from broker.config.kinds import Int, Kind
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
    return GroupKey(facts.kind, facts.doc, broker_key, between=between, below=below)


GROUP_KEYS: Mapping[str, GroupKey] = {
    "consumer.assignment.interval.ms": GroupKey(
        Int(0, 15_000), "Accepted and kept, with no effect.", fixed_default=1000
    ),
    "consumer.heartbeat.interval.ms": _like(
        "group.consumer.heartbeat.interval.ms", bounded=True, below="consumer.session.timeout.ms"
    ),
    "consumer.session.timeout.ms": _like("group.consumer.session.timeout.ms", bounded=True),
}
