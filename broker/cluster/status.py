"""What an operator watches in a cluster: etcd, the brokers, the controller and elections."""

from collections.abc import Iterator

from broker.cluster.active_controller import ActiveController
from broker.cluster.etcd import Etcd
from broker.cluster.store import EtcdStore, MetadataLost
from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.metadata.topics import NO_LEADER, TOPICS
from broker.runtime.health import Reason
from broker.runtime.metrics import Family, family, histogram, single


class ClusterStatus:
    def __init__(
        self, metadata: Metadata, etcd: Etcd, store: EtcdStore, controller: ActiveController
    ) -> None:
        self._metadata, self._etcd, self._store = metadata, etcd, store
        self._controller = controller
        self._node_id = metadata.image.config.settings.node_id
        self._elections = {"clean": 0, "unclean": 0}
        metadata.listeners.append(self._count_elections)

    def reasons(self) -> Iterator[Reason]:
        effect = "No leader can be elected and no topic changed"
        if self._store.lost:
            yield Reason("etcd_metadata_lost", f"{effect}: {MetadataLost()}.")
        elif failure := self._store.failure:
            yield Reason("etcd_down", f"{effect}: {failure}.")

    def metrics(self) -> Iterator[Family]:
        image, etcd = self._metadata.image, self._etcd
        yield single("etcd_up", "1 while this broker can use etcd.", not any(self.reasons()))
        doc = "Time that etcd takes to answer."
        yield histogram("etcd_request_duration_seconds", doc, "", {"": etcd.seconds})
        doc = "Calls that an endpoint failed."
        yield family("etcd_failures_total", doc, "endpoint", etcd.failures.items())
        running = ((node_id, node_id in image.brokers) for node_id in image.members)
        yield family("broker_running", "1 while a broker is registered.", "broker", running)
        is_controller = self._controller.is_controller(image)
        yield single("controller", "1 on the broker that is the controller.", is_controller)
        doc = "Times that this broker took over a partition."
        yield family("leader_elections_total", doc, "kind", self._elections.items())

    def _count_elections(self, previous: Image, image: Image) -> None:
        """The winner counts, so that each counts once, whoever decided it."""
        if not image.differs(previous, TOPICS):
            return
        for topic in image.topics.values():
            earlier = previous.topics_by_id.get(topic.id, topic)
            if earlier is topic:
                continue
            for before, now in zip(earlier.partitions, topic.partitions, strict=False):
                if now.leader == self._node_id != before.leader:
                    is_clean = before.leader != NO_LEADER or before.counts_on(self._node_id)
                    self._elections["clean" if is_clean else "unclean"] += 1
