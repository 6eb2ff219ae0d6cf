"""The registry's state for the rest of the broker, which loads nothing until it is asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from broker.services import Services

if TYPE_CHECKING:
    from broker.registry.decoding import Decoder
    from broker.registry.store import AskPeer, Store


class Schemas:
    """It needs no listener of ours, since another registry may be the one that writes the topic."""

    def __init__(
        self, services: Services, ask_peer: "AskPeer | None", holds_lease: Callable[[], bool]
    ) -> None:
        self._services, self._ask_peer, self._holds_lease = services, ask_peer, holds_lease

    @cached_property
    def store(self) -> "Store":
        from broker.registry.store import Store

        return Store(self._services, self._ask_peer, self._holds_lease)

    def decoder(self) -> "Decoder":
        from broker.registry.decoding import Decoder

        return Decoder(self.store, self._services.workers)
