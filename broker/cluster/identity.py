"""A cluster's identity: how it gets one, and how a single node's metadata becomes its first."""

import asyncio
from contextlib import AsyncExitStack

from broker.cluster.etcd import Etcd
from broker.cluster.store import EtcdStore
from broker.config.loading import StaticConfig
from broker.metadata.brokers import MEMBERS, Member
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.sqlite import SqliteStore
from broker.metadata.store import MAX_BYTES_PER_WRITE, MAX_KEYS_PER_WRITE, Changes, StoreUnavailable
from broker.metadata.table import Table
from broker.replicas.data_directories import DataDirectories, claim
from broker.runtime.errors import StartupError
from protocol.errors import KafkaError
from protocol.uuids import random_uuid, uuid_to_text
from storage.clock import Clock

# The row ID names the cluster. While only FOUNDING does, a single node is being copied in.
IDENTITY = Table("cluster", str)
ID, FOUNDING = "id", "founding"


async def cluster_id_for(metadata: Metadata, directories: DataDirectories) -> str:
    """The id of the cluster that this broker may join. An empty etcd gets a new one."""
    settings, ours = metadata.image.config.settings, directories.cluster_id
    if directories.metadata_path.exists():
        raise StartupError(
            f"{directories.metadata_path.parent} holds a single node's data. To found a cluster "
            "on it, run `cordwood cluster init` with the same settings first"
        )

    def name_it(image: Image) -> Changes:
        if image.rows(IDENTITY) or ours:
            return {}
        return IDENTITY.put(ID, settings.cordwood_cluster_id or uuid_to_text(random_uuid()))

    await metadata.change(name_it, [IDENTITY.key(FOUNDING)])
    theirs = metadata.image.rows(IDENTITY).get(ID)
    if theirs is None and FOUNDING in metadata.image.rows(IDENTITY):
        raise StartupError("`cordwood cluster init` has not finished; run it again")
    if theirs is None or ours not in (None, theirs):
        held = f"cluster {theirs}" if theirs else "no cluster"
        raise StartupError(
            f"The data directory belongs to cluster {ours}, and etcd holds {held} "
            f"under {settings.cordwood_etcd_prefix}"
        )
    return theirs


def found(static: StaticConfig) -> str:
    """Copy a stopped node's metadata into an empty etcd. If interrupted, it can be run again."""
    if not static.settings.cordwood_etcd_endpoints:
        raise StartupError("cordwood.etcd.endpoints is not set")
    with claim(static.settings, Clock()) as directories:
        try:
            return asyncio.run(_connect_and_found(static, directories))
        except (StoreUnavailable, KafkaError) as error:
            raise StartupError(f"The metadata was not copied: {error.__cause__ or error}") from None


async def _connect_and_found(static: StaticConfig, directories: DataDirectories) -> str:
    store = EtcdStore(Etcd(static.settings), static.settings.cordwood_etcd_prefix)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        metadata = Metadata(static, store, await store.list(""))
        stack.callback(asyncio.create_task(metadata.follow()).cancel)
        return await _found_on(metadata, directories)


async def _found_on(metadata: Metadata, directories: DataDirectories) -> str:
    path, cluster_id = directories.metadata_path, directories.cluster_id
    if cluster_id is None or not path.exists():
        raise StartupError(f"{path.parent} holds no single node's metadata")

    def begin(image: Image) -> Changes:
        if others := set(image.rows(IDENTITY).values()) - {cluster_id}:
            raise StartupError(f"etcd already holds cluster {others.pop()}")
        return {} if ID in image.rows(IDENTITY) else IDENTITY.put(FOUNDING, cluster_id)

    await metadata.change(begin, [IDENTITY.key(ID)])
    if ID not in metadata.image.rows(IDENTITY):
        source = SqliteStore(path)
        try:
            rows = dict((await source.list("")).changes)
        finally:
            await source.close()
        settings = metadata.image.config.settings
        rows |= MEMBERS.put(settings.node_id, Member(settings.broker_rack))
        # What an interrupted run copied, and the node has deleted since, must go.
        leftovers = dict.fromkeys(metadata.image.stored_keys() - {IDENTITY.key(FOUNDING)})
        await _copy(metadata, leftovers | rows)
        await metadata.change(lambda _: IDENTITY.put(ID, cluster_id) | IDENTITY.delete(FOUNDING))
    # From here on the node must not start alone, on metadata that the cluster has left behind.
    for each in path.parent.glob(f"{path.name}*"):
        each.unlink()
    return cluster_id


async def _copy(metadata: Metadata, rows: dict[str, bytes | None]) -> None:
    portion: dict[str, bytes | None] = {}
    while rows:
        size = 0
        while rows and len(portion) < MAX_KEYS_PER_WRITE and size < MAX_BYTES_PER_WRITE:
            key, portion[key] = rows.popitem()
            size += len(portion[key] or b"")
        await metadata.change(lambda _: portion)
        portion.clear()
