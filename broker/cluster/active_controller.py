"""The controller's duties, which fall to whichever broker holds its key in etcd."""

from collections.abc import Callable
from contextlib import suppress
from time import monotonic

import structlog

from broker.cluster.registration import BrokerLease
from broker.metadata import leadership, placement
from broker.metadata.brokers import CONTROLLER
from broker.metadata.image import Image
from broker.metadata.internal_topics import internal_topic_layout
from broker.metadata.leadership import Conditions
from broker.metadata.partition_updates import update_partitions
from broker.metadata.reports import POSITIONS
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.metadata.topics import OWN_TOPICS, PartitionState, Topic
from broker.runtime.workers import wait_at_most
from protocol.errors import KafkaError

log = structlog.get_logger()

CONTROLLER_ROW = "id"
RETRY_SECONDS = 0.5


class ActiveController:
    def __init__(self, metadata: Metadata, lease: BrokerLease) -> None:
        self._metadata = metadata
        self._lease = lease
        self._identity = lease.node_id, lease.incarnation
        self._settled: Image | None = None  # an image in which nothing was left to do
        self._rebalanced_at = monotonic()

    async def run(self) -> None:
        while True:
            image = self._metadata.image
            try:
                pause = await self._act(image)
            except KafkaError:
                pause = RETRY_SECONDS
            if self._metadata.image is image:
                await wait_at_most(pause, self._metadata.next_image())

    async def _act(self, image: Image) -> float | None:
        """Returns how long it may pause if the metadata stays as it is."""
        if not self.is_controller(image):
            self._settled = None
            await self._metadata.change(self._becoming_controller)
            return None
        # If our own lease ran out, the others' probably did, and they deserve time to come back.
        grace = self._lease.lapsed_at + self._lease.session_seconds - monotonic()
        if grace > 0 and len(image.brokers) < len(image.members):
            return grace
        await self._update(self._unsettled(image), self._settle)
        self._settled = image
        settings = image.config.settings
        if not settings.auto_leader_rebalance_enable:
            return None
        interval: int = settings.leader_imbalance_check_interval_seconds
        if monotonic() >= self._rebalanced_at + interval:
            await self._update(list(image.topics), _prefer)
            self._rebalanced_at = monotonic()
        return self._rebalanced_at + interval - monotonic()

    def is_controller(self, image: Image) -> bool:
        return image.rows(CONTROLLER).get(CONTROLLER_ROW) == self._identity

    def _becoming_controller(self, image: Image) -> Changes:
        if CONTROLLER_ROW in image.rows(CONTROLLER) or self._lease.node_id not in image.brokers:
            return {}
        log.info("standing for controller")
        return CONTROLLER.put(CONTROLLER_ROW, self._identity)

    def _unsettled(self, image: Image) -> list[str]:
        before = self._settled
        if (
            before is None
            or before.brokers != image.brokers
            or before.config is not image.config
            or before.differs(image, POSITIONS)
        ):
            return list(image.topics)
        return [
            name for name, topic in image.topics.items() if topic is not before.topics.get(name)
        ]

    async def _update(
        self, topics: list[str], decide: Callable[[Topic, int, Conditions], PartitionState]
    ) -> None:
        def while_active(topic: Topic, index: int, conditions: Conditions) -> PartitionState:
            active = self.is_controller(self._metadata.image)
            return decide(topic, index, conditions) if active else topic.partitions[index]

        await update_partitions(
            self._metadata, topics, while_active, [CONTROLLER.key(CONTROLLER_ROW)]
        )

    def _settle(self, topic: Topic, index: int, conditions: Conditions) -> PartitionState:
        state = topic.partitions[index]
        settled = leadership.settle(state, conditions)
        if settled is state and topic.name in OWN_TOPICS:
            return self._widen(topic, index, conditions)
        return settled

    def _widen(self, topic: Topic, index: int, conditions: Conditions) -> PartitionState:
        """A topic of the broker's own that was made on too few brokers gains replicas later."""
        state, image = topic.partitions[index], self._metadata.image
        _, factor, _ = internal_topic_layout(topic.name, image.config.settings)
        if len(state.replicas) >= factor or state.adding or state.removing:
            return state
        racks = {b: image.members[b].rack for b in image.brokers if conditions.can_lead(b)}
        if not racks.keys() - state.replicas:
            return state
        target = placement.widened(state.replicas, racks, factor, index)
        turn = index % len(target)  # so that rebalancing spreads the coordinators
        return leadership.reassign(state, target[turn:] + target[:turn], conditions)


def _prefer(topic: Topic, index: int, conditions: Conditions) -> PartitionState:
    with suppress(KafkaError):
        return leadership.prefer(topic.partitions[index], conditions)
    return topic.partitions[index]
