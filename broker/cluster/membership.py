"""Joining a cluster, taking part in it, and leaving it."""

import asyncio
from collections.abc import Mapping

import structlog
from aiohttp import ClientError

from broker.cluster import follower
from broker.cluster.active_controller import Steward
from broker.cluster.etcd import Etcd
from broker.cluster.fetcher import Fetcher
from broker.cluster.identity import cluster_id_for
from broker.cluster.in_sync import InSyncSets
from broker.cluster.lost_offsets import forget_hole, note_hole
from broker.cluster.peers import Peers
from broker.cluster.registration import Presence
from broker.cluster.reporting import Reporter
from broker.cluster.store import EtcdStore
from broker.cluster.transactions import ClusterTransactions
from broker.config.loading import StaticConfig
from broker.coordinators.transactions.coordinator import TransactionCoordinator
from broker.metadata import leadership
from broker.metadata.brokers import Address
from broker.metadata.image import Image
from broker.metadata.leadership import Outlook
from broker.metadata.partition_updates import revise
from broker.metadata.reports import CLEANED
from broker.metadata.service import Metadata
from broker.metadata.store import StoreUnavailable, Update
from broker.metadata.topics import NO_LEADER, TOPICS, PartitionState, Topic
from broker.node import Node
from broker.replicas.data_directories import DataDirectories
from broker.replicas.partition import Partition
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from broker.services import Services
from protocol.errors import KafkaError
from protocol.messages.fetch import ReplicaState
from protocol.topic_partition import TopicPartition

log = structlog.get_logger()

ETCD_PATIENCE_SECONDS = 30
HANDOVER_SECONDS = 10


class Clustered:
    """A `Membership`."""

    def __init__(self, static: StaticConfig, directories: DataDirectories, workers: Workers):
        self._static, self._directories, self._workers = static, directories, workers
        self._node_id = static.settings.node_id
        self._etcd = Etcd(static.settings)
        self._store = EtcdStore(self._etcd, static.settings.cordwood_etcd_prefix)
        self._fetchers: dict[int, Fetcher] = {}
        self._presence: Presence | None = None

    async def prepare(self) -> tuple[Metadata, str]:
        metadata = self._metadata = Metadata(self._static, self._store, await self._everything())
        self._peers = Peers(self._static, metadata)
        self._workers.spawn_vital(metadata.follow())
        self._presence = Presence(self._etcd, self._store, metadata)
        try:
            cluster_id = await cluster_id_for(metadata, self._directories)
            await self._presence.wait_for_vacancy()
            self._directories.refuse_strays(metadata.image)
            await self._own_up_to_losses()
        except KafkaError as error:
            raise StartupError(f"Cannot join the cluster: {error.__cause__ or error}") from None
        return metadata, cluster_id

    def transactions(self, services: Services) -> TransactionCoordinator:
        return ClusterTransactions(services, self._peers)

    async def enter(self, node: Node, addresses: Mapping[str, Address]) -> None:
        presence, self._services = self._presence, node.services
        assert presence is not None
        await self._drop_outdated_copies()
        reporter = Reporter(node.services, presence.incarnation)
        try:
            await self._own_up_to_damage()
            await reporter.report()
            await presence.register(dict(addresses))
        except (KafkaError, StoreUnavailable) as error:
            raise StartupError(f"Cannot join the cluster: {error.__cause__ or error}") from None
        self._identity = ReplicaState(self._node_id, presence.incarnation)
        node.metadata.listeners.append(self._on_image)
        node.partitions.on_reopened = self._assign_fetchers
        self._assign_fetchers()
        for duty in (
            presence.keep(),
            presence.stay_registered(),
            reporter.run(),
            InSyncSets(node.services).run(),
            Steward(node.metadata, presence).run(),
        ):
            self._workers.spawn_vital(duty)

    async def leave(self) -> None:
        assert self._presence is not None
        try:
            async with asyncio.timeout(HANDOVER_SECONDS):
                await self._presence.announce_leaving()
                while self._is_needed(self._metadata.image):
                    await self._metadata.next_image()
        except (TimeoutError, KafkaError, StartupError):
            log.warning("leadership not handed over")

    async def close(self) -> None:
        if self._presence:
            await self._presence.withdraw()
        await self._store.close()

    async def _everything(self) -> Update:
        """etcd may be starting beside us."""
        for seconds_left in reversed(range(ETCD_PATIENCE_SECONDS)):
            try:
                return await self._store.list("")
            except StoreUnavailable as error:
                failure = str(error)
                if not seconds_left or not isinstance(error.__cause__, (OSError, ClientError)):
                    break
                log.warning("waiting for etcd", cause=failure)
                await asyncio.sleep(1)
        raise StartupError(f"Cannot read the cluster's metadata from {failure}")

    async def _own_up_to_losses(self) -> None:
        """Before any file changes, so that a crash from here on cannot hide what was lost."""
        directories, metadata = self._directories, self._metadata

        def own_up(topic: Topic, index: int, outlook: Outlook) -> PartitionState:
            state = topic.partitions[index]
            is_there = TopicPartition(topic.name, index) in directories.partitions
            if not state.counts_on(self._node_id) or (is_there and directories.were_clean):
                return state
            emptied = directories.has_new_disk and not is_there
            return leadership.distrust(state, self._node_id, outlook, emptied)

        await metadata.change(lambda _: CLEANED.delete(self._node_id))
        await revise(metadata, metadata.image.topics, own_up)

    async def _own_up_to_damage(self) -> None:
        """Recovery can find damage after a clean stop too."""
        for partition in self._services.partitions.all():
            note_hole(partition)
        damaged = {each.key for each in self._services.partitions.all() if each.hole is not None}

        def own_up(topic: Topic, index: int, outlook: Outlook) -> PartitionState:
            state = topic.partitions[index]
            if (topic.name, index) in damaged and state.counts_on(self._node_id):
                return leadership.distrust(state, self._node_id, outlook, emptied=False)
            return state

        await revise(self._metadata, {key.topic for key in damaged}, own_up)

    async def _drop_outdated_copies(self) -> None:
        """A replica that was taken away and given back meanwhile may have missed tombstones."""
        for partition in self._services.partitions.all():
            state = partition.state
            is_new = self._node_id in state.adding and not state.counts_on(self._node_id)
            if is_new and partition.log.end_offset:
                await follower.restart(partition, 0, self._workers)

    def _on_image(self, previous: Image, image: Image) -> None:
        if image.differs(previous, TOPICS):
            self._assign_fetchers()

    def _assign_fetchers(self) -> None:
        by_leader: dict[int, dict[Partition, int]] = {leader: {} for leader in self._fetchers}
        for partition in self._services.partitions.all():
            if partition.leading:
                forget_hole(partition)
            elif partition.online and (leader := partition.state.leader) not in (
                self._node_id,
                NO_LEADER,
            ):
                by_leader.setdefault(leader, {})[partition] = partition.leader_epoch
        for leader, partitions in by_leader.items():
            if leader not in self._fetchers:
                self._fetchers[leader] = Fetcher(
                    leader, self._identity, self._services, self._peers
                )
                self._workers.spawn_vital(self._fetchers[leader].run())
            self._fetchers[leader].follow(partitions)

    def _is_needed(self, image: Image) -> bool:
        """Whether it is in an in-sync set that could do without it."""
        staying = {node_id for node_id, broker in image.brokers.items() if not broker.leaving}
        return any(
            self._node_id in state.in_sync and staying.intersection(state.in_sync)
            for topic in image.topics.values()
            for state in topic.partitions
        )
