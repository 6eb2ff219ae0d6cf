"""Gives each partition that this broker follows to the fetcher for its leader."""

from functools import partial

from broker.cluster.fetcher import Fetcher
from broker.cluster.lost_offsets import forget_missing_offsets, resign
from broker.cluster.peers import Peers
from broker.metadata.image import Image
from broker.metadata.topics import NO_LEADER, TOPICS
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.messages.fetch import ReplicaState


class Fetchers:
    def __init__(self, identity: ReplicaState, services: Services, peers: Peers) -> None:
        self._identity, self._services, self._peers = identity, services, peers
        self._by_leader: dict[int, Fetcher] = {}

    def start(self) -> None:
        self._services.metadata.listeners.append(self._on_image)
        self._services.partitions.on_reopened = self._assign
        self._services.partitions.on_repaired = partial(resign, self._services.metadata)
        self._assign()

    def _on_image(self, previous: Image, image: Image) -> None:
        if image.differs(previous, TOPICS):
            self._assign()

    def _assign(self) -> None:
        followed: dict[int, dict[Partition, int]] = {leader: {} for leader in self._by_leader}
        for partition in self._services.partitions.all():
            leader = partition.state.leader
            if partition.leading:
                forget_missing_offsets(partition)
            elif partition.online and leader not in (self._identity.replica_id, NO_LEADER):
                followed.setdefault(leader, {})[partition] = partition.leader_epoch
        for leader, partitions in followed.items():
            if leader not in self._by_leader:
                fetcher = Fetcher(leader, self._identity, self._services, self._peers)
                self._by_leader[leader] = fetcher
                self._services.workers.spawn_vital(fetcher.run())
            self._by_leader[leader].follow(partitions)
