"""What lies in a data directory, and whose it is. Nothing here changes a file."""

import os
import re
import uuid
from contextlib import suppress
from pathlib import Path

import javaproperties
from msgspec import Struct

from protocol.topic_partition import TopicPartition
from protocol.uuids import random_uuid, uuid_to_text
from storage.directory.inventory import INVENTORY_FILE, Inventory
from storage.log.checksummed import parse_checksummed
from storage.log.topic_id import read_topic_id
from storage.segment.segment import LOG, file_name

FORMAT_VERSION = 2
META_FILE = "meta.properties"
UNFINISHED_KEY = "cordwood.import.unfinished"

_FORMAT_KEY = "cordwood.format.version"
_MAX_NAME_LENGTH = 255
_PARTITION_NAME = re.compile(r"([A-Za-z0-9._-]+)-(0|[1-9][0-9]{0,9})")
_DISCARDED_NAME = re.compile(r".+-[0-9]+\.[0-9a-f]{32}-delete")


class DirectoryRefused(Exception):
    """The broker must not use this directory. The message is one line."""


class KafkaDirectory(DirectoryRefused):
    pass


class Contents(Struct, frozen=True):
    cluster_id: str | None
    node_id: int | None
    partitions: dict[TopicPartition, bytes | None]  # topic ids, where they can be read


def inspect_directory(path: str) -> Contents:
    """Leaves out a partition that a crash left with neither a topic id nor a record."""
    try:
        cluster_id, node_id = _read_identity(path)
        partitions = {}
        for partition in list_partitions(path):
            topic_id = read_topic_id(f"{path}/{partition}")
            if topic_id or not is_blank(f"{path}/{partition}"):
                partitions[partition] = topic_id
    except OSError as error:
        raise DirectoryRefused(f"Cannot read {error.filename or path}: {error.strerror}") from None
    return Contents(cluster_id, node_id, partitions)


def _read_identity(path: str) -> tuple[str | None, int | None]:
    meta_path = f"{path}/{META_FILE}"
    try:
        with open(meta_path, encoding="utf-8-sig") as file:
            meta = {key: value.strip() for key, value in javaproperties.load(file).items()}
        if UNFINISHED_KEY in meta:
            raise DirectoryRefused(f"The import into {path} has not finished; run it again")
        is_ours = _FORMAT_KEY in meta or Path(path, INVENTORY_FILE).exists()
        if "version" in meta and not is_ours:
            raise KafkaDirectory(f"{path} belongs to Apache Kafka; give cordwood another directory")
        if (version := int(meta[_FORMAT_KEY])) > FORMAT_VERSION:
            raise DirectoryRefused(
                f"{path} is in format {version}, and this cordwood reads formats up to "
                f"{FORMAT_VERSION}; upgrade cordwood"
            )
        return meta["cluster.id"], int(meta["node.id"])
    except FileNotFoundError:
        with suppress(FileNotFoundError, ValueError):
            inventory = parse_checksummed(Path(path, INVENTORY_FILE).read_bytes(), Inventory)
            return inventory.cluster_id, inventory.node_id
        return None, None
    except KeyError as error:
        raise DirectoryRefused(f"{meta_path} is damaged: it has no {error.args[0]}") from None
    except ValueError as error:
        raise DirectoryRefused(f"{meta_path} is damaged: {error}") from None


def check_identity(path: str, identity: tuple[str | None, int | None], copy: Inventory) -> None:
    """Raises DirectoryRefused unless the cluster id and node id are those in the inventory."""
    if identity != (copy.cluster_id, copy.node_id):
        raise DirectoryRefused(
            f"{path}/{META_FILE} is damaged: it had cluster.id={copy.cluster_id} and "
            f"node.id={copy.node_id}. Remove it, and the next start writes it anew"
        )


def format_identity(cluster_id: str, node_id: int) -> bytes:
    meta = {
        "version": "1",
        "cluster.id": cluster_id,
        "node.id": str(node_id),
        "directory.id": uuid_to_text(random_uuid()),
        _FORMAT_KEY: str(FORMAT_VERSION),
    }
    return javaproperties.dumps(meta, timestamp=False).encode()


def upgrade_identity(content: bytes) -> bytes | None:
    """A `meta.properties` in this release's format. None if it is in that already."""
    meta = javaproperties.loads(content.decode("utf-8-sig"))
    if int(meta[_FORMAT_KEY]) == FORMAT_VERSION:
        return None
    return javaproperties.dumps(meta | {_FORMAT_KEY: str(FORMAT_VERSION)}, timestamp=False).encode()


def is_blank(partition_path: str) -> bool:
    """Whether the folder shows no sign of ever having held a record."""
    with os.scandir(partition_path) as entries:
        return not any(
            LOG in entry.name and (entry.name != file_name(0, LOG) or entry.stat().st_size)
            for entry in entries
        )


def list_partitions(path: str) -> list[TopicPartition]:
    matches = map(_PARTITION_NAME.fullmatch, _folder_names(path))
    return [TopicPartition(match[1], int(match[2])) for match in matches if match]


def list_discarded(path: str) -> list[str]:
    return [name for name in _folder_names(path) if _DISCARDED_NAME.fullmatch(name)]


def discarded_name(partition: TopicPartition) -> str:
    suffix = f"-{partition.partition}.{uuid.uuid4().hex}-delete"
    return partition.topic[: _MAX_NAME_LENGTH - len(suffix)] + suffix


def _folder_names(path: str) -> list[str]:
    try:
        with os.scandir(path) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir())
    except FileNotFoundError:
        return []
