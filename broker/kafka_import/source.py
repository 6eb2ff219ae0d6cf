"""Finds and reads Kafka's data directories. Nothing here opens a file for writing."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from broker.config.properties import read_properties
from broker.kafka_import import metadata_log
from broker.kafka_import.errors import ImportRefused, trying_to
from broker.runtime.errors import StartupError
from protocol.records.batch import MAGIC, MAGIC_POSITION
from protocol.topic_partition import TopicPartition
from storage.directory.checkpoints import CHECKPOINT_FILES
from storage.directory.directory import CLEAN_MARKER, LOCK_FILE
from storage.directory.layout import META_FILE, list_partitions
from storage.fs.folder import DELETED
from storage.log.checkpoint_format import Offsets, parse_offsets
from storage.log.epochs import EPOCHS_FILE, NO_EPOCH, parse_epochs
from storage.log.topic_id import read_topic_id
from storage.segment.segment import INDEX, LOG, TIME_INDEX, parse_file_name


class SourcePartition:
    def __init__(self, folder: Path, offsets: Offsets, was_clean: bool) -> None:
        self.folder = folder
        self.offsets = offsets
        self.topic_id = read_topic_id(str(folder))
        # A running Kafka pads its indexes and is slow to sync them. The first start rebuilds them.
        unwanted = (DELETED,) if was_clean else (DELETED, INDEX, TIME_INDEX)
        self.files = [
            path
            for path in sorted(folder.iterdir())
            if parse_file_name(path.name) or path.name == EPOCHS_FILE
            if not path.name.endswith(unwanted)
        ]
        self.size = sum(path.stat().st_size for path in self.files)
        self.leader_epoch = NO_EPOCH
        with suppress(FileNotFoundError, ValueError):
            self.leader_epoch = parse_epochs((folder / EPOCHS_FILE).read_bytes()).latest
        for path in self.files:
            if path.suffix == LOG:
                _check_format(path)


class SourceDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._modified_ns = path.stat().st_mtime_ns
        meta = _read_meta(path)
        self.cluster_id, self.node_id = meta["cluster.id"], int(meta["node.id"])
        self.id = meta.get("directory.id")
        self.was_clean = (path / CLEAN_MARKER).exists()
        start, cleaner, point, mark = (_read_offsets(path / name) for name in CHECKPOINT_FILES)
        self.partitions = {
            key: SourcePartition(
                path / str(key),
                Offsets(start.get(key), cleaner.get(key), point.get(key), mark.get(key)),
                self.was_clean,
            )
            for key in list_partitions(str(path))
            if str(key) != metadata_log.FOLDER_NAME
        }

    def check_unchanged(self) -> None:
        """A clean stop leaves no lock file to hold, so Kafka can start. That changes the folder."""
        with trying_to("read", self.path):
            if self.path.stat().st_mtime_ns != self._modified_ns:
                raise ImportRefused(f"{self.path} changed during the import; keep Kafka stopped")


class Source:
    """All the directories of one node."""

    def __init__(self, directories: Sequence[SourceDirectory]) -> None:
        self.directories = directories
        first = directories[0]
        self.cluster_id, self.node_id = first.cluster_id, first.node_id
        self.was_clean = all(each.was_clean for each in directories if each.partitions)
        self.partitions: dict[TopicPartition, SourcePartition] = {}
        for each in directories:
            if (each.cluster_id, each.node_id) != (self.cluster_id, self.node_id):
                raise ImportRefused(f"{first.path} and {each.path} belong to different nodes")
            for key, partition in each.partitions.items():
                if (other := self.partitions.setdefault(key, partition)) is not partition:
                    raise ImportRefused(f"Both {other.folder} and {partition.folder} exist")
        folders = [each.path / metadata_log.FOLDER_NAME for each in directories]
        logs = list(filter(Path.is_dir, folders))
        if not logs:
            raise ImportRefused(
                f"{first.path} has no {metadata_log.FOLDER_NAME}; name Kafka's metadata.log.dir "
                "and all of its log.dirs"
            )
        if logs[1:]:
            raise ImportRefused(f"Both {logs[0]} and {logs[1]} exist")
        self.metadata_folder = logs[0]


@contextmanager
def open_source(paths: Sequence[Path]) -> Iterator[Source]:
    """Raises ImportRefused."""
    with ExitStack() as locks:
        directories = []
        for path in dict.fromkeys(path.resolve() for path in paths):
            with trying_to("read", path):
                _share_lock(path, locks)
                directories.append(SourceDirectory(path))
        yield Source(directories)


def _share_lock(path: Path, locks: ExitStack) -> None:
    with suppress(FileNotFoundError):
        file = locks.enter_context((path / LOCK_FILE).open("rb"))
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise ImportRefused(f"{path} is in use; stop Kafka first") from None


def _read_meta(directory: Path) -> dict[str, str]:
    path = directory / META_FILE
    if not path.exists():
        raise ImportRefused(f"{directory} is not one of Kafka's log.dirs: it has no {META_FILE}")
    try:
        meta = {given.key: given.text for given in read_properties(path)}
    except StartupError as error:
        raise ImportRefused(str(error)) from None
    if any(key.startswith("cordwood.") for key in meta):
        raise ImportRefused(f"{directory} belongs to cordwood already")
    if meta.get("version", "0") == "0" and "broker.id" in meta:
        raise ImportRefused(
            f"{directory} belongs to a Kafka that keeps its metadata in ZooKeeper; "
            "migrate that to KRaft first"
        )
    if not (meta.get("cluster.id") and meta.get("node.id", "").isdecimal()):
        raise ImportRefused(f"{path} is damaged: it needs a cluster.id and a node.id")
    return meta


def _read_offsets(path: Path) -> dict[TopicPartition, int]:
    try:
        return parse_offsets(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise ImportRefused(f"{path} is damaged: {error}") from None


def _check_format(segment: Path) -> None:
    with segment.open("rb", buffering=0) as file:
        start = file.read(MAGIC_POSITION + 1)
    if any(start) and len(start) > MAGIC_POSITION and start[MAGIC_POSITION] < MAGIC:
        raise ImportRefused(f"{segment} is in the format of Kafka 0.10 or older")
