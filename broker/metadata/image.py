"""All metadata as of one revision. An image never changes; an update yields the next one."""

from collections.abc import Mapping
from typing import Any, TypeVar

from broker.config.effective import EffectiveConfig
from broker.config.loading import StaticConfig
from broker.metadata.brokers import MEMBERS, REGISTRATIONS, Member, Registration
from broker.metadata.store import Update
from broker.metadata.table import Table
from broker.metadata.topics import TOPICS, PartitionState, Topic

K = TypeVar("K")
V = TypeVar("V")

# Dynamic broker settings, by node id. The row "" holds the cluster's defaults.
BROKER_CONFIGS = Table("broker-configs", dict[str, str])
GROUP_CONFIGS = Table("group-configs", dict[str, str])  # by group id


class Image:
    def __init__(self, static: StaticConfig, update: Update, previous: "Image | None") -> None:
        self.revision = update.revision
        self._stored: dict[str, Mapping[str, bytes]] = dict(previous._stored) if previous else {}
        self._decoded: dict[Table[Any], Mapping[str, Any]] = (
            dict(previous._decoded) if previous else {}
        )
        self.changed_topics = list(self._apply(update).get(TOPICS.name, ()))  # by this update

        self.topics: Mapping[str, Topic] = self.rows(TOPICS)
        self.topics_by_id: Mapping[bytes, Topic] = previous.topics_by_id if previous else {}
        self.dotted_names: Mapping[str, str] = previous.dotted_names if previous else {}
        self._index_topics(previous.topics if previous else {})
        settings = static.settings
        self.brokers: Mapping[int, Registration] = {settings.node_id: Registration()}  # running
        self.members: Mapping[int, Member] = {settings.node_id: Member(settings.broker_rack)}
        self.clustered = bool(settings.cordwood_etcd_endpoints)
        if self.clustered:
            self.brokers = {int(row): each for row, each in self.rows(REGISTRATIONS).items()}
            # This broker is a member before it has registered, and a running one without its row.
            running = {node_id: Member(each.rack) for node_id, each in self.brokers.items()}
            joined = {int(row): each for row, each in self.rows(MEMBERS).items()}
            self.members = {**self.members, **running, **joined}
        self.config: EffectiveConfig
        if previous and not self.differs(previous, BROKER_CONFIGS):
            self.config = previous.config
        else:
            configs = self.rows(BROKER_CONFIGS)
            own = configs.get(str(static.settings.node_id), {})
            self.config = EffectiveConfig(static, configs.get("", {}), own)

    def rows(self, table: Table[V]) -> Mapping[str, V]:
        """A row that an update did not touch is the same object in the next image."""
        if table not in self._decoded:
            stored = self._stored.get(table.name, {})
            self._decoded[table] = {row: table.decode(value) for row, value in stored.items()}
        return self._decoded[table]

    def partition_state(self, topic: str, index: int) -> PartitionState | None:
        partitions = self.topics[topic].partitions if topic in self.topics else ()
        return partitions[index] if 0 <= index < len(partitions) else None

    def group_config(self, group_id: str) -> Mapping[str, Any]:
        """The value in force of each key in `GROUP_KEYS`."""
        return self.config.group_config(self.rows(GROUP_CONFIGS).get(group_id, {}))

    def differs(self, other: "Image", table: Table[Any]) -> bool:
        return self._stored.get(table.name) is not other._stored.get(table.name)

    def changed_tables(self, other: "Image") -> set[str]:
        names = self._stored.keys() | other._stored
        return {name for name in names if self._stored.get(name) is not other._stored.get(name)}

    def stored_keys(self) -> set[str]:
        return {f"{name}/{row}" for name, rows in self._stored.items() for row in rows}

    def stored(self, key: str) -> bytes | None:
        name, _, row = key.partition("/")
        return self._stored.get(name, {}).get(row)

    def _index_topics(self, before: Mapping[str, Topic]) -> None:
        """`dotted_names` has the names that hold a ".", by their spelling with "_" in its place."""
        ids: dict[bytes, Topic | None] = {
            before[name].id: None for name in self.changed_topics if name in before
        }
        ids |= {topic.id: topic for topic in map(self.topics.get, self.changed_topics) if topic}
        self.topics_by_id = _changed(self.topics_by_id, ids)
        dotted = sorted((name in self.topics, name) for name in self.changed_topics if "." in name)
        names = {name.replace(".", "_"): name if exists else None for exists, name in dotted}
        self.dotted_names = _changed(self.dotted_names, names)

    def _apply(self, update: Update) -> dict[str, dict[str, bytes | None]]:
        """Returns the changes, by table and row."""
        by_table: dict[str, dict[str, bytes | None]] = {}
        for key, value in update.changes.items():
            name, _, row = key.partition("/")
            by_table.setdefault(name, {})[row] = value
        for name, rows in by_table.items():
            self._stored[name] = _changed(self._stored.get(name, {}), rows)
        for table, decoded in self._decoded.items():
            if rows := by_table.get(table.name, {}):
                fresh = {row: value and table.decode(value) for row, value in rows.items()}
                self._decoded[table] = _changed(decoded, fresh)
        return by_table


def _changed(rows: Mapping[K, V], changes: Mapping[K, V | None]) -> Mapping[K, V]:
    """Only the copy's cost grows with `rows`, and that is nanoseconds for each."""
    if not changes:
        return rows
    changed = dict(rows)
    for row, value in changes.items():
        if value is None:
            changed.pop(row, None)
        else:
            changed[row] = value
    return changed
