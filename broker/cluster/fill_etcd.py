"""Fills etcd from a stopped broker's disk: `cordwood cluster init` and `cordwood cluster recover`.

Both can be run again if they are interrupted, and no broker starts until one has finished.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Literal, TypeVar

from broker.cluster import identity
from broker.cluster.etcd import Etcd
from broker.cluster.identity import COPYING, ID, IDENTITY, SOURCE
from broker.cluster.local_copy import read_copy, remove_copy
from broker.cluster.peers import Peers
from broker.cluster.registration import wait_for_leases
from broker.cluster.store import EtcdStore
from broker.config.loading import StaticConfig
from broker.metadata import copies
from broker.metadata.brokers import MEMBERS, Member
from broker.metadata.copies import COPIES, COPY_FILE
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.store import (
    MAX_BYTES_PER_WRITE,
    MAX_KEYS_PER_WRITE,
    Changes,
    StoreUnavailable,
    Update,
)
from broker.replicas.data_directories import DataDirectories, claim
from broker.runtime.errors import StartupError
from protocol.errors import KafkaError
from storage.clock import Clock

T = TypeVar("T")
Keep = Literal["broker", "etcd"] | None


def init_cluster(static: StaticConfig, check_start: Callable[[StaticConfig], object]) -> str:
    """Copies a single node's metadata, which stays where it is. Returns the cluster's id."""
    return _run(static, partial(_init, check_start))


def recover_cluster(static: StaticConfig, keep: Keep) -> bool:
    """Puts this broker's copy of the metadata back, if it is newer. Returns whether it did."""
    return _run(static, partial(_recover, keep))


async def _init(
    check_start: Callable[[StaticConfig], object], metadata: Metadata, directories: DataDirectories
) -> str:
    static, cluster_id = metadata.image.config.static, directories.cluster_id
    if cluster_id is None or not directories.metadata_path.exists():
        is_member = cluster_id and read_copy(static, directories.folders)
        raise StartupError(
            f"{directories.metadata_path.parent} holds no single node's metadata"
            + (": it is part of a cluster already" if is_member else "")
        )
    rows = await identity.single_node_rows(directories)
    directories.refuse_strays(Image(static, Update(0, rows), None))
    Peers(static, metadata)
    check_start(static)
    _check_prefix(metadata.image, cluster_id)
    if identity.has_run(metadata.image):
        if metadata.image.rows(IDENTITY).get(SOURCE) == identity.digest_of(rows):
            return cluster_id
        raise identity.two_histories(directories)
    member = MEMBERS.put(static.settings.node_id, Member(static.settings.broker_rack))
    source = IDENTITY.put(SOURCE, identity.digest_of(rows))
    await _replace_all(metadata, cluster_id, {**rows, **member, **source})
    return cluster_id


async def _recover(keep: Keep, metadata: Metadata, directories: DataDirectories) -> bool:
    static = metadata.image.config.static
    if keep == "etcd":
        remove_copy(directories.folders)
        return False
    copy = read_copy(static, directories.folders)
    if copy is None:
        raise StartupError(
            f"{directories.folders[0].path} has no {COPY_FILE}: run this on the other brokers"
        )
    cluster_id = copy.rows(IDENTITY)[ID]
    _check_prefix(metadata.image, cluster_id)
    if keep is None and ID in metadata.image.rows(IDENTITY):
        if not copies.is_ahead(copy, metadata.image, {key.topic for key in directories.partitions}):
            return False
        if others := copies.went_on_without(copy, metadata.image):
            raise StartupError(
                f"This broker has metadata that etcd lost, and broker {others[0]} has run on etcd "
                "since. Nothing was changed. `--keep broker` gives up what changed since the loss, "
                "and `--keep etcd` gives up what etcd lost, and can cost acknowledged records"
            )
    # A snapshot brings back registrations, which end with their leases.
    if not await wait_for_leases(metadata, lambda image: not image.brokers):
        raise StartupError(f"Broker {min(metadata.image.brokers)} is running: stop every broker")
    await _replace_all(metadata, cluster_id, copies.recovered_rows(copy, Clock().real_ms()))
    return True


def _run(static: StaticConfig, work: Callable[[Metadata, DataDirectories], Awaitable[T]]) -> T:
    async def connected(directories: DataDirectories) -> T:
        store = EtcdStore(Etcd(static.settings), static.settings.cordwood_etcd_prefix)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(store.close)
            metadata = Metadata(static, store, await store.list(""))
            stack.callback(asyncio.create_task(metadata.follow()).cancel)
            return await work(metadata, directories)

    if not static.settings.cordwood_etcd_endpoints:
        raise StartupError("cordwood.etcd.endpoints is not set")
    with claim(static.settings, Clock()) as directories:
        try:
            return asyncio.run(connected(directories))
        except (StoreUnavailable, KafkaError) as error:
            cause = error.__cause__ if isinstance(error, KafkaError) else error
            raise StartupError(f"The metadata was not copied: {str(cause) or error}") from None


def _check_prefix(image: Image, cluster_id: str) -> None:
    """Whatever is under it will be replaced."""
    owner = image.rows(IDENTITY).get(ID) or image.rows(IDENTITY).get(COPYING)
    if owner != cluster_id and image.stored_keys():
        held = f"cluster {owner}" if owner else f"other keys, such as {min(image.stored_keys())},"
        raise StartupError(
            f"etcd already holds {held} under {image.config.settings.cordwood_etcd_prefix}: "
            "give cordwood.etcd.prefix one that is unused"
        )


async def _replace_all(metadata: Metadata, cluster_id: str, rows: Changes) -> None:
    begin = IDENTITY.delete(ID) | IDENTITY.put(COPYING, cluster_id)
    finish = IDENTITY.put(ID, cluster_id) | IDENTITY.delete(COPYING)
    found = metadata.image

    def begin_alone(image: Image) -> Changes:
        if image.changed_tables(found) & {IDENTITY.name, COPIES.name}:
            raise StartupError("A broker has just started on etcd: stop it, and try again")
        return begin

    await metadata.change(begin_alone)
    # A broker that is cut off, and still runs, tells by its row that the history is another.
    await _write(metadata, {COPIES.key(row): None for row in metadata.image.rows(COPIES)})
    everything = {**dict.fromkeys(metadata.image.stored_keys()), **rows}
    await _write(metadata, {key: value for key, value in everything.items() if key not in finish})
    await metadata.change(lambda _: finish)


async def _write(metadata: Metadata, rows: dict[str, bytes | None]) -> None:
    portion: dict[str, bytes | None] = {}
    while rows:
        size = 0
        while rows and len(portion) < MAX_KEYS_PER_WRITE and size < MAX_BYTES_PER_WRITE:
            key, portion[key] = rows.popitem()
            size += len(portion[key] or b"") + len(metadata.image.stored(key) or b"")
        await metadata.change(lambda _: portion)
        portion.clear()
