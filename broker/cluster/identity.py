"""Whether a broker may join the cluster that etcd holds, and how a new cluster gets its id."""

import hashlib

from msgspec import json

from broker.metadata import copies
from broker.metadata.copies import COPIES, RECOVERY_ADVICE
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.sqlite import SqliteStore
from broker.metadata.store import Changes
from broker.metadata.table import Table
from broker.replicas.data_directories import DataDirectories
from broker.runtime.errors import StartupError
from protocol.uuids import random_uuid, uuid_to_text

IDENTITY = Table("cluster", str)
ID = "id"
COPYING = "founding"  # holds the id in its place while a command copies metadata in
SOURCE = "source"  # the digest of the single node's metadata that the cluster began with


async def cluster_id_for(
    metadata: Metadata, directories: DataDirectories, copy: Image | None
) -> str:
    """An empty etcd gets a new id. Raises StartupError, with no file changed."""
    settings, ours = metadata.image.config.settings, directories.cluster_id
    single_node = directories.metadata_path.exists()

    def name_it(image: Image) -> Changes:
        if image.rows(IDENTITY) or ours or single_node:
            return {}
        return IDENTITY.put(ID, settings.cordwood_cluster_id or uuid_to_text(random_uuid()))

    await metadata.change(name_it, [IDENTITY.key(COPYING)])
    image, where = metadata.image, f"under {settings.cordwood_etcd_prefix}"
    theirs = image.rows(IDENTITY).get(ID)
    if theirs is None and COPYING in image.rows(IDENTITY):
        raise StartupError("`cordwood cluster init` or `recover` has not finished; run it again")
    if theirs and ours not in (None, theirs):
        raise StartupError(
            f"The data directory belongs to cluster {ours}, and etcd holds cluster {theirs} "
            f"{where}: check cordwood.etcd.endpoints, cordwood.etcd.prefix and log.dirs"
        )
    if single_node:
        await _check_single_node(image, directories)
    if theirs is None:
        raise StartupError(
            f"The data directory belongs to cluster {ours}, and etcd holds no cluster {where}. "
            + RECOVERY_ADVICE
        )
    if copy and copies.is_ahead(copy, image, {key.topic for key in directories.partitions}):
        raise StartupError(f"etcd's metadata is older than this broker's. {RECOVERY_ADVICE}")
    return theirs


async def single_node_rows(directories: DataDirectories) -> Changes:
    store = SqliteStore(directories.metadata_path, directories.files)
    try:
        return (await store.list("")).changes
    finally:
        await store.close()


def digest_of(rows: Changes) -> str:
    return hashlib.sha256(json.encode(rows, order="sorted")).hexdigest()


def has_run(image: Image) -> bool:
    """False until a broker has started on what `cordwood cluster init` copied."""
    identity = image.rows(IDENTITY)
    return ID in identity and (SOURCE not in identity or bool(image.rows(COPIES)))


def two_histories(directories: DataDirectories) -> StartupError:
    return StartupError(
        f"The cluster in etcd has run, and {directories.metadata_path} is a single node's metadata "
        "that it did not begin with. Both are unchanged. To keep this node's topics, remove "
        "cordwood.etcd.endpoints, or run `cordwood cluster init` with an unused "
        "cordwood.etcd.prefix. To join the cluster, give log.dirs an empty directory"
    )


async def _check_single_node(image: Image, directories: DataDirectories) -> None:
    """It may have run alone since `cordwood cluster init`, and etcd would lack what it did."""
    if image.rows(IDENTITY).get(SOURCE) == digest_of(await single_node_rows(directories)):
        return
    if has_run(image):
        raise two_histories(directories)
    raise StartupError(
        f"{directories.metadata_path.parent} holds a single node's metadata, and etcd has no "
        "current copy of it. Run `cordwood cluster init` with the same settings first"
    )
