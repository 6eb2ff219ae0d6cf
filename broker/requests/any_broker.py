"""Sends a Kafka request to any broker of the cluster, so that one broker can answer for all.

A request to this broker goes straight to its handler, with no ACLs: the caller has checked who may.
"""

from collections.abc import Coroutine
from dataclasses import replace
from time import monotonic
from typing import cast

from broker.client.connection import AskPeer, R, Unreachable
from broker.metadata.topics import NO_LEADER
from broker.requests.context import Call, Session
from broker.requests.delayed import Delayed
from broker.requests.parts import HandlerParts
from broker.requests.registry import SERVED, route_for
from protocol.codec import Request
from protocol.errors import ErrorCode, KafkaError


class AnyBroker:
    def __init__(self, parts: HandlerParts, ask_peer: AskPeer | None) -> None:
        self._parts, self._ask_peer = replace(parts, authorizer=None), ask_peer

    async def ask(self, node_id: int, request: Request, kind: type[R]) -> R:
        """In the newest version. Raises KafkaError if the broker gives no answer."""
        if node_id == NO_LEADER:
            raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE, "The partition has no leader.")
        if self._ask_peer and node_id != self._parts.node_id:
            try:
                return await self._ask_peer(node_id, request, kind)
            except Unreachable as error:
                message = f"Broker {node_id} cannot be reached: {error}."
                raise KafkaError(ErrorCode.BROKER_NOT_AVAILABLE, message) from error
        version = SERVED[request.API_KEY][1]
        session = Session(self._parts.config.settings.endpoints[0], "", "", 0)
        call = Call(self._parts, session, version, "", monotonic())
        handled = route_for(request.API_KEY, version).handle(request, call)
        if isinstance(handled, Delayed):
            return cast(R, await handled.result())
        return cast(R, await handled if isinstance(handled, Coroutine) else handled)
