"""The share coordinator, and the way to share groups' other parts, which load on first use."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from broker.client.connection import AskPeer
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.runtime.coordinator import Coordinator
from broker.metadata.topics import SHARE_STATE_TOPIC
from broker.services import Services
from protocol.errors import KafkaError

if TYPE_CHECKING:
    from broker.coordinators.share.leaders import Leaders
    from broker.coordinators.share.machine import ShareMachine
    from broker.coordinators.share.manager import SharePartitions
    from broker.coordinators.share.offsets import ShareOffsets
    from broker.coordinators.share.persister import Persister


class ShareCoordinator(Coordinator["ShareMachine"]):
    def __init__(
        self, services: Services, groups: GroupCoordinator, ask_peer: AskPeer | None
    ) -> None:
        super().__init__(services, SHARE_STATE_TOPIC, self._new_machine)
        self.groups = groups
        self._ask_peer = ask_peer

    def prepare_to_stop(self) -> None:
        """Call this before the members' connections are closed."""
        if "partitions" in vars(self):
            self.partitions.stopping = True

    async def sweep(self) -> None:
        await super().sweep()
        await self._compact_kafkas_topic()

    async def _compact_kafkas_topic(self) -> None:
        """An imported one is not compacted, since it has updates that share their keys."""
        image = self.services.metadata.image
        topic = image.topics.get(self.topic)
        if topic and not image.config.log_config(topic.config).compact:
            with suppress(KafkaError):
                for shard in [await self._shard(index) for index in range(len(topic.partitions))]:
                    await shard.commit(shard.machine.snapshot_all(shard.now()))
                await self.services.controller.set_topic_config(
                    self.topic, lambda config: {**config, "cleanup.policy": "compact"}
                )

    @cached_property
    def leaders(self) -> "Leaders":
        from broker.coordinators.share.leaders import Leaders

        return Leaders(self.services, self._ask_peer)

    @cached_property
    def persister(self) -> "Persister":
        from broker.coordinators.share.persister import Persister

        return Persister(self, self.leaders)

    @cached_property
    def partitions(self) -> "SharePartitions":
        from broker.coordinators.share.manager import SharePartitions

        return SharePartitions(self.services, self.persister, self.leaders)

    @cached_property
    def offsets(self) -> "ShareOffsets":
        from broker.coordinators.share.offsets import ShareOffsets

        return ShareOffsets(self.groups, self.persister)

    def _new_machine(self, _index: int) -> "ShareMachine":
        from broker.coordinators.share.machine import ShareMachine

        return ShareMachine(lambda: self.services.metadata.image)
