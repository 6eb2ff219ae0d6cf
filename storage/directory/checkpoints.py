"""A data directory's four checkpoint files, which hold an offset for each partition.

They know a partition only by its name. So before a name is used again, the entries of the log
that had it must be gone from the disk.
"""

from collections.abc import Mapping
from contextlib import suppress
from threading import Lock

from protocol.topic_partition import TopicPartition
from storage.fs.folder import Folder
from storage.log.checkpoint_format import Offsets, format_offsets, parse_offsets
from storage.log.log import Log

CHECKPOINT_FILES = (  # in the order of the fields of Offsets
    "log-start-offset-checkpoint",
    "cleaner-offset-checkpoint",
    "recovery-point-offset-checkpoint",
    "replication-offset-checkpoint",
)


def offsets_of(log: Log) -> Offsets:
    # Unlike Kafka, also a start at the first base: the removal of what came before may be unsynced.
    start = log.start_offset or None
    return Offsets(start, log.cleaner_offset, log.recovery_point, log.high_watermark)


Column = dict[TopicPartition, int]


class Checkpoints:
    """Thread-safe. Keeps the entries of a partition that is not open until it is forgotten."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._lock = Lock()
        self._offsets: dict[TopicPartition, Offsets] = {}
        self._saved: list[Column | None] = [{} for _ in CHECKPOINT_FILES]  # None if in doubt
        self._forgotten: set[TopicPartition] = set()  # but perhaps still in the files
        self._behind = False

    def load(self, present: set[TopicPartition]) -> list[str]:
        """Returns the names of the files that were malformed, and so count as empty."""
        self._saved = [self._read(name) for name in CHECKPOINT_FILES]
        columns = [column or {} for column in self._saved]
        named = set[TopicPartition]().union(*columns)
        self._offsets = {
            partition: Offsets(*(column.get(partition) for column in columns))
            for partition in named & present
        }
        self._forgotten = named - present
        malformed = zip(CHECKPOINT_FILES, self._saved, strict=True)
        return [name for name, column in malformed if column is None]

    def _read(self, name: str) -> Column | None:
        with suppress(ValueError):
            return parse_offsets(self._folder.read(name) or b"")
        return None

    def get(self, partition: TopicPartition) -> Offsets:
        return self._offsets.get(partition, Offsets())

    def differ_from(self, logs: Mapping[TopicPartition, Log]) -> bool:
        """Never waits, so the loop can ask."""
        known = self._offsets.get
        return (
            any(known(partition) != offsets_of(log) for partition, log in logs.items())
            or self._behind
            or bool(self._forgotten)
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
                self._write()

    def _write(self) -> None:
        self._behind = True
        written = {}
        for field, name in enumerate(CHECKPOINT_FILES):
            column = {
                partition: offset
                for partition, offsets in self._offsets.items()
                if (offset := offsets[field]) is not None
            }
            if column != self._saved[field]:
                self._saved[field] = None
                self._folder.replace(name, format_offsets(column))
                written[field] = column
        if written:
            self._folder.sync()
        for field, column in written.items():
            self._saved[field] = column
        self._forgotten.clear()
        self._behind = False
