"""Joining a cluster, taking part in it, and leaving it."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic

import structlog

from broker.client.connection import AskPeer
from broker.cluster import follower
from broker.cluster.active_controller import ActiveController
from broker.cluster.ends import ClusterEnds
from broker.cluster.etcd import Etcd
from broker.cluster.etcd_errors import EtcdRefused
from broker.cluster.fetchers import Fetchers
from broker.cluster.identity import ID, IDENTITY, cluster_id_for
from broker.cluster.in_sync import InSyncSets
from broker.cluster.local_copy import CopyKeeper, read_copy
from broker.cluster.lost_offsets import note_missing_offsets
from broker.cluster.peers import Peers
from broker.cluster.registration import BrokerLease
from broker.cluster.reporting import Reporter
from broker.cluster.status import ClusterStatus
from broker.cluster.store import EtcdStore, MetadataLost
from broker.cluster.transactions import ClusterTransactions
from broker.config.loading import StaticConfig
from broker.config.reloading import Reloader
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.metadata import copies, leadership
from broker.metadata.brokers import Address
from broker.metadata.image import Image
from broker.metadata.leadership import Conditions
from broker.metadata.partition_updates import update_partitions
from broker.metadata.reports import CLEANED
from broker.metadata.service import Metadata
from broker.metadata.store import StoreUnavailable, Update
from broker.metadata.topics import TOPICS, PartitionState, Topic
from broker.replicas.data_directories import DataDirectories
from broker.replicas.manager import Partitions
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from broker.services import Services
from protocol.errors import KafkaError
from protocol.messages.fetch import ReplicaState
from protocol.topic_partition import TopicPartition
from storage.fs.folder import File

log = structlog.get_logger()

ETCD_PATIENCE_SECONDS = 30
HANDOVER_SECONDS = 10


class Clustered:
    """A `Membership`."""

    def __init__(
        self,
        static: StaticConfig,
        directories: DataDirectories,
        workers: Workers,
        reloader: Reloader,
    ):
        self._reloader = reloader
        self._static, self._directories, self._workers = static, directories, workers
        self._node_id = static.settings.node_id
        self._etcd = Etcd(static.settings)
        lasting_keys = copies.COPIES.key(self._node_id), IDENTITY.key(ID)
        self._store = EtcdStore(self._etcd, static.settings.cordwood_etcd_prefix, lasting_keys)
        self._lease: BrokerLease | None = None

    async def prepare(self) -> tuple[Metadata, str]:
        metadata = self._metadata = Metadata(self._static, self._store, await self._everything())
        directories = self._directories
        self._peers = Peers(self._static, metadata)
        self._peers.follow_certificates(self._reloader)
        self._workers.spawn_vital(metadata.follow())
        self._lease = BrokerLease(self._etcd, self._store, metadata)
        self._copies = CopyKeeper(metadata, directories.folders, self._workers)
        copy = read_copy(self._static, directories.folders)
        with _joining():
            cluster_id = await cluster_id_for(metadata, directories, copy)
            await self._lease.wait_for_node_id()
            directories.refuse_strays(metadata.image)
            metadata.preparers.append(self._check_deletions)
            # A directory that was put back from a backup looks clean, but lacks later records.
            count = copies.count_of(copy, self._node_id) if copy else 0
            is_latest = count == copies.count_of(metadata.image, self._node_id)
            if directories.were_clean and not is_latest:
                log.warning("data directory is older than this broker's last run")
            await self._report_losses(directories.were_clean and is_latest)
        return metadata, cluster_id

    def transactions(self, services: Services) -> TransactionCoordinator:
        return ClusterTransactions(services, self._peers)

    def ask_peer(self) -> AskPeer:
        return self._peers.ask

    def ends(self, services: Services) -> ClusterEnds:
        return ClusterEnds(services, self._peers)

    def holds_lease(self) -> bool:
        return self._lease is not None and monotonic() < self._lease.held_until

    async def enter(self, services: Services, addresses: Mapping[str, Address]) -> None:
        lease, metadata, partitions = self._lease, self._metadata, services.partitions
        assert lease is not None
        controller = ActiveController(metadata, lease)
        status = ClusterStatus(metadata, self._etcd, self._store, controller)
        services.health.checks.append(status.reasons)
        services.metrics.sources.append(status.metrics)
        await self._drop_outdated_replicas(partitions)
        reporter = Reporter(metadata, partitions, lease.incarnation)
        with _joining():
            await self._report_damage(partitions)
            await reporter.report()
            await lease.register(dict(addresses))
            self._workers.spawn_vital(lease.keep_alive())
            await self._copies.save()
        await self._workers.sync(self._remove_single_node_metadata)
        Fetchers(ReplicaState(self._node_id, lease.incarnation), services, self._peers).start()
        for duty in (
            lease.stay_registered(),
            reporter.run(),
            self._copies.run(),
            InSyncSets(metadata, partitions).run(),
            controller.run(),
        ):
            self._workers.spawn_vital(duty)

    async def leave(self) -> None:
        assert self._lease is not None
        try:
            async with asyncio.timeout(HANDOVER_SECONDS):
                await self._lease.announce_leaving()
                while self._is_needed(self._metadata.image):
                    await self._metadata.next_image()
                await self._copies.save(last=True)
        except (TimeoutError, KafkaError, StartupError):
            log.warning("leadership not handed over")

    async def close(self) -> None:
        if self._lease:
            await self._lease.revoke()
        await self._store.close()

    async def _everything(self) -> Update:
        """etcd may be starting beside us, or electing its leader."""
        deadline = monotonic() + ETCD_PATIENCE_SECONDS
        while True:
            try:
                return await self._store.list("")
            except StoreUnavailable as error:
                if isinstance(error, EtcdRefused) or monotonic() > deadline:
                    raise StartupError(f"Cannot read the cluster's metadata from {error}") from None
                log.warning("waiting for etcd", cause=str(error))
                await asyncio.sleep(1)

    async def _check_deletions(self, image: Image) -> None:
        """Stops the broker before it removes a topic whose key somebody took out of etcd."""
        before = self._metadata.image
        if image.differs(before, TOPICS):
            for topic in copies.vanished_topics(before, image):
                if any(self._node_id in state.replicas for state in topic.partitions):
                    raise MetadataLost

    def _remove_single_node_metadata(self) -> None:
        """From now on the node must not start alone, on metadata that the cluster leaves behind."""
        path = self._directories.metadata_path
        for folder in self._directories.folders:
            if names := [name for name in folder.names() if name.startswith(path.name)]:
                for name in names:
                    File(folder, name).unlink()
                folder.sync()

    async def _report_losses(self, were_clean: bool) -> None:
        """Before any file changes, so that a crash from here on cannot hide what was lost."""
        directories, metadata = self._directories, self._metadata

        def decide(topic: Topic, index: int, conditions: Conditions) -> PartitionState:
            state = topic.partitions[index]
            is_there = TopicPartition(topic.name, index) in directories.partitions
            if not state.counts_on(self._node_id) or (is_there and were_clean):
                return state
            emptied = directories.has_new_disk and not is_there
            return leadership.distrust(state, self._node_id, conditions, emptied)

        await metadata.change(lambda _: CLEANED.delete(self._node_id))
        await update_partitions(metadata, metadata.image.topics, decide)

    async def _report_damage(self, partitions: Partitions) -> None:
        """Recovery can find damage after a clean stop too."""
        for partition in partitions.all():
            note_missing_offsets(partition)
        damaged = {each.key for each in partitions.all() if each.missing_from is not None}

        def decide(topic: Topic, index: int, conditions: Conditions) -> PartitionState:
            state = topic.partitions[index]
            if (topic.name, index) in damaged and state.counts_on(self._node_id):
                return leadership.distrust(state, self._node_id, conditions, emptied=False)
            return state

        await update_partitions(self._metadata, {key.topic for key in damaged}, decide)

    async def _drop_outdated_replicas(self, partitions: Partitions) -> None:
        """A replica that was taken away and given back meanwhile may have missed tombstones."""
        for partition in partitions.all():
            state = partition.state
            is_new = self._node_id in state.adding and not state.counts_on(self._node_id)
            if is_new and partition.log.end_offset:
                await follower.restart(partition, 0, self._workers)

    def _is_needed(self, image: Image) -> bool:
        """Whether it is in an in-sync set that could do without it."""
        staying = {node_id for node_id, broker in image.brokers.items() if not broker.leaving}
        return any(
            self._node_id in state.in_sync and staying.intersection(state.in_sync)
            for topic in image.topics.values()
            for state in topic.partitions
        )


@contextmanager
def _joining() -> Iterator[None]:
    try:
        yield
    except (KafkaError, StoreUnavailable) as error:
        cause = error.__cause__ if isinstance(error, KafkaError) else error
        raise StartupError(f"Cannot join the cluster: {str(cause or '') or error}") from None
