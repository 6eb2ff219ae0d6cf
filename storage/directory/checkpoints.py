"""A data directory's inventory, and Kafka's four checkpoint files, which stand in if it is lost.

Kafka's files know a partition only by its name. So before a name is used again, the entries of the
log that had it must be gone from the disk.
"""

from collections.abc import Callable, Mapping
from threading import Lock
from typing import NamedTuple

from protocol.topic_partition import TopicPartition
from storage.directory.inventory import (
    INVENTORY_FILE,
    Entries,
    Inventory,
    offsets_of,
)
from storage.directory.layout import check_identity
from storage.fs.folder import Folder
from storage.log.checkpoint_format import Offsets, format_offsets, parse_offsets
from storage.log.checksummed import format_checksummed, parse_checksummed
from storage.log.log import Log

CHECKPOINT_FILES = (  # in the order of the fields of Offsets
    "log-start-offset-checkpoint",
    "cleaner-offset-checkpoint",
    "recovery-point-offset-checkpoint",
    "replication-offset-checkpoint",
)

Column = dict[TopicPartition, int]


class Saved(NamedTuple):
    offsets: Entries  # from whichever files are to be believed
    inventory: Inventory | None  # None if it is absent or malformed
    columns: list[Column | None]  # None if malformed
    malformed: list[str]  # file names


def columns_of(entries: Mapping[TopicPartition, Offsets]) -> list[Column]:
    """What each of Kafka's files holds."""
    return [
        {key: offset for key, each in entries.items() if isinstance(offset := each[field], int)}
        for field in range(len(CHECKPOINT_FILES))
    ]


def checkpoint_files(cluster_id: str, node_id: int, entries: Entries) -> dict[str, bytes]:
    """By name, for a directory that is being restored."""
    inventory = Inventory(cluster_id, node_id, list(entries.items()))
    files = dict(zip(CHECKPOINT_FILES, map(format_offsets, columns_of(entries)), strict=True))
    return files | {INVENTORY_FILE: format_checksummed(inventory)}


def read_checkpoints(path: str, read: Callable[[str], bytes | None]) -> Saved:
    """`read` gives the content of a file in the directory at `path`, by its name."""
    columns: list[Column | None] = []
    malformed = []
    for name in CHECKPOINT_FILES:
        try:
            columns.append(parse_offsets(read(name) or b""))
        except ValueError:
            columns.append(None)
            malformed.append(name)
    try:
        if (content := read(INVENTORY_FILE)) is not None:
            inventory = parse_checksummed(content, Inventory)
            offsets = dict(inventory.partitions)
            for key in offsets.keys() & (columns[2] or ()):  # the directory may have been moved
                if offsets[key].folder != (folder := f"{path}/{key}"):
                    offsets[key] = offsets[key]._replace(folder=folder)
            return Saved(offsets, inventory, columns, malformed)
    except ValueError:
        malformed.append(INVENTORY_FILE)
    starts, cleaners, points, watermarks = sound = [column or {} for column in columns]
    offsets = {
        key: Offsets(
            starts.get(key),
            cleaners.get(key),
            points.get(key),
            watermarks.get(key),
            folder=f"{path}/{key}",
        )
        for key in set[TopicPartition]().union(*sound)
    }
    return Saved(offsets, None, columns, malformed)


class Checkpoints:
    """Thread-safe. Keeps the entries of a partition that is not open until it is forgotten."""

    def __init__(self, folder: Folder) -> None:
        self.elsewhere: Entries = {}  # partitions in other directories, or gone; the owner's
        self._folder = folder
        self._identity = "", -1
        self._lock = Lock()
        self._offsets: Entries = {}
        self._saved: list[Column | None] = [{} for _ in CHECKPOINT_FILES]  # None if in doubt
        self._saved_inventory: Inventory | None = None
        self._saved_elsewhere: Entries = {}
        self._forgotten: set[TopicPartition] = set()  # but perhaps still in the files
        self._behind = False

    def load(self, present: set[TopicPartition], cluster_id: str, node_id: int) -> list[str]:
        """Returns the names of the files that were malformed. Raises DirectoryRefused."""
        offsets, self._saved_inventory, self._saved, malformed = read_checkpoints(
            self._folder.path, self._folder.read
        )
        self._identity = cluster_id, node_id
        if self._saved_inventory:
            check_identity(self._folder.path, self._identity, self._saved_inventory)
        self._offsets = {key: each for key, each in offsets.items() if key in present}
        self.elsewhere = {key: each for key, each in offsets.items() if key not in present}
        self._saved_elsewhere = self.elsewhere
        named = set[TopicPartition]().union(*(column or () for column in self._saved))
        self._forgotten = named - present
        self._behind = bool(malformed) or self._saved != columns_of(self._offsets)
        return malformed

    def get(self, partition: TopicPartition) -> Offsets:
        return self._offsets.get(partition, Offsets())

    def entries(self) -> Entries:
        return self._offsets.copy()

    def differ_from(self, logs: Mapping[TopicPartition, Log]) -> bool:
        """Never waits, so the loop can ask."""
        known = self._offsets.get
        return (
            any(known(partition) != offsets_of(log) for partition, log in logs.items())
            or self._behind
            or bool(self._forgotten)
            or self.elsewhere != self._saved_elsewhere
        )

    def save(self, logs: Mapping[TopicPartition, Log]) -> None:
        """Takes the offsets as they are now, so that a job that runs late undoes nothing."""
        with self._lock:
            self._behind = True
            for partition, log in logs.items():
                if not log.deleted:
                    self._offsets[partition] = offsets_of(log)
            self._write()

    def forget(self, partition: TopicPartition) -> None:
        with self._lock:
            if self._offsets.pop(partition, None):
                self._forgotten.add(partition)

    def clear_name(self, partition: TopicPartition) -> None:
        """Writes only if the files may still speak of an earlier log of this name."""
        self.forget(partition)
        with self._lock:
            if partition in self._forgotten:
                self.elsewhere = {key: at for key, at in self.elsewhere.items() if key != partition}
                self._write()

    def _write(self) -> None:
        self._behind = True
        elsewhere, columns = self.elsewhere, columns_of(self._offsets)
        inventory = Inventory(*self._identity, list((elsewhere | self._offsets).items()))
        if changed := inventory != self._saved_inventory:
            self._saved_inventory = None
            self._folder.replace(INVENTORY_FILE, format_checksummed(inventory))
        for field, name in enumerate(CHECKPOINT_FILES):
            if columns[field] != self._saved[field]:
                self._saved[field], changed = None, True
                self._folder.replace(name, format_offsets(columns[field]))
        if changed:
            self._folder.sync()
        self._saved, self._saved_inventory, self._saved_elsewhere = [*columns], inventory, elsewhere
        self._forgotten.clear()
        self._behind = False
