"""Taking the data directories into use, or refusing them before any file has changed."""

import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import structlog

from broker.config.settings import Settings
from broker.metadata.image import Image
from broker.metadata.sqlite import FILE_NAME
from broker.metadata.topics import DELETED_TOPICS
from broker.replicas.manager import Found
from broker.replicas.volume import Volume
from broker.runtime.errors import KafkasData, StartupError
from protocol.topic_partition import TopicPartition
from protocol.uuids import uuid_to_text
from storage.clock import Clock
from storage.directory.directory import (
    CLEAN_MARKER,
    Contents,
    DirectoryRefused,
    KafkaDirectory,
    LogDirectory,
    inspect_directory,
)
from storage.directory.layout import META_FILE
from storage.fs.files import Files, UnsyncedFiles
from storage.fs.folder import OpenFiles

log = structlog.get_logger()

MAX_OPEN_SEGMENT_FILES = 8192


class DataDirectories:
    """Locked and inspected, and so far unchanged."""

    def __init__(self, contents: dict[LogDirectory, Contents], open_files: OpenFiles) -> None:
        self.open_files = open_files
        self.files = next(iter(contents)).folder.files
        self.folders = [directory.folder for directory in contents]
        self._contents = contents
        self.cluster_id = _only_cluster_id(contents)
        self.has_new_disk = any(each.cluster_id is None for each in contents.values())
        self.were_clean = all(Path(each.path, CLEAN_MARKER).exists() for each in contents)
        self.partitions: dict[TopicPartition, LogDirectory] = {}
        for directory, each in contents.items():
            for key in each.partitions:
                if (other := self.partitions.setdefault(key, directory)) is not directory:
                    raise StartupError(f"Partition {key} is in {other.path} and {directory.path}")

    @property
    def metadata_path(self) -> Path:
        """Where a single node's metadata is, or will be."""
        paths = [Path(directory.path, FILE_NAME) for directory in self._contents]
        return next(filter(Path.exists, paths), paths[0])

    def refuse_strays(self, image: Image | None) -> None:
        """A partition that the metadata does not know is neither adopted nor removed."""
        deleted = image.rows(DELETED_TOPICS) if image else {}
        deleted_names = {deletion.name for deletion in deleted.values()}
        for key, directory in self.partitions.items():
            topic_id = self._contents[directory].partitions[key]
            topic = image.topics.get(key.topic) if image else None
            if topic and key.partition < len(topic.partitions) and topic_id in (topic.id, None):
                continue
            if uuid_to_text(topic_id) in deleted if topic_id else key.topic in deleted_names:
                continue
            raise StartupError(
                f"The metadata of partition {directory.path}/{key} is missing: restore the "
                "metadata, or move the partition out of the data directory"
            )
        if image is None and self.cluster_id:  # users and ACLs would be gone without a word
            raise StartupError(
                f"{self.metadata_path} is missing: restore it, mount the data directory that has "
                "it, or start with empty data directories"
            )

    def open(self, cluster_id: str, node_id: int) -> tuple[list[Volume], Found]:
        """The first change: from here on, a crash counts as an unclean stop."""
        volumes: list[Volume] = []
        found: dict[TopicPartition, tuple[Volume, bytes | None]] = {}
        for directory, contents in self._contents.items():
            try:
                volumes.append(volume := Volume(directory))
                with _as_startup_error():
                    directory.open(cluster_id, node_id)
            except OSError as error:
                raise StartupError(f"Cannot write to {directory.path}: {error.strerror}") from None
            for name in directory.malformed_checkpoints:
                log.warning("malformed checkpoint ignored", file=f"{directory.path}/{name}")
            for file, position in directory.journal.damage:
                log.error("damaged journal", file=file, position=position)
            for file, position in directory.journal.torn:
                log.warning("ignored torn journal frame", file=file, position=position)
            found |= {key: (volume, topic_id) for key, topic_id in contents.partitions.items()}
        return volumes, found


@contextmanager
def claim(settings: Settings, clock: Clock) -> Iterator[DataDirectories]:
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    open_files = OpenFiles(min(descriptors // 4, MAX_OPEN_SEGMENT_FILES))
    files = Files() if settings.cordwood_fsync else UnsyncedFiles()
    directories = [LogDirectory(str(path), files, open_files, clock) for path in settings.data_dirs]
    with ExitStack() as locks:
        for directory in directories:  # before a lock file is made in any of them
            _inspect(directory, settings)
        for directory in directories:
            with _as_startup_error():
                directory.lock()
            locks.callback(directory.unlock)
        contents = {directory: _inspect(directory, settings) for directory in directories}
        yield DataDirectories(contents, open_files)


def _inspect(directory: LogDirectory, settings: Settings) -> Contents:
    with _as_startup_error():
        try:
            contents = inspect_directory(directory.path)
        except KafkaDirectory:
            others = [str(path) for path in settings.data_dirs if Path(path, META_FILE).exists()]
            raise KafkasData([directory.path, *others]) from None
    if contents.node_id not in (None, settings.node_id):
        raise StartupError(
            f"{directory.path} belongs to node {contents.node_id}, "
            f"and node.id is {settings.node_id}"
        )
    return contents


@contextmanager
def _as_startup_error() -> Iterator[None]:
    try:
        yield
    except DirectoryRefused as refusal:
        raise StartupError(str(refusal)) from None


def _only_cluster_id(contents: dict[LogDirectory, Contents]) -> str | None:
    owners = {each.cluster_id: where.path for where, each in contents.items() if each.cluster_id}
    if len(owners) > 1:
        raise StartupError(f"{' and '.join(owners.values())} belong to different clusters")
    return next(iter(owners), None)
