"""The share coordinator, and the way to share groups' other parts, which load on first use."""

from functools import cached_property
from typing import TYPE_CHECKING

from broker.client.connection import AskPeer
from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.runtime.coordinator import Coordinator
from broker.metadata.topics import SHARE_STATE_TOPIC
from broker.services import Services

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
