"""What a handler knows besides its request.

A handler is `handle(request, call: Call)`. It returns its response, or a `Delayed` that will give
one. It may also be a coroutine, which runs in a task. A request's records lie in a buffer that is
reused once the handler returns, so it copies those that it needs for longer.
"""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from broker.config.settings import Endpoint
from broker.metadata.brokers import Address
from broker.requests.delayed import Delayed
from broker.requests.parts import HandlerParts
from broker.security.access import ANONYMOUS, CLUSTER_NAME, OPERATIONS_ON, Operation, Resource
from protocol.codec import Response
from protocol.errors import ErrorCode, KafkaError

if TYPE_CHECKING:
    from broker.requests.throttle import Throttle

Handled = Response | None | Delayed | Coroutine[Any, Any, Response | None]


@dataclass(slots=True)
class Session:
    """One client connection."""

    endpoint: Endpoint
    peer_host: str
    advertised_host: str  # where this client should look for this broker
    advertised_port: int
    mute: Callable[[float], None] = lambda _seconds: None
    principal: str = ANONYMOUS
    closed: bool = False
    on_close: set[Callable[[], None]] = field(default_factory=set)


class Call(Struct, gc=False):
    """One request in progress."""

    parts: HandlerParts
    session: Session
    version: int
    client_id: str
    began: float  # on the monotonic clock
    # Set by a handler whose effects are complete, and which only waits for them to be committed.
    # The connection's next request of the same API may then start.
    overlaps: bool = False
    throttle: "Throttle | None" = None  # while any client has a quota

    def addresses(self) -> dict[int, Address]:
        """Where this client finds each running broker that has its listener."""
        listener, session = self.session.endpoint.name, self.session
        found = {
            node_id: broker.addresses[listener]
            for node_id, broker in self.parts.metadata.image.brokers.items()
            if listener in broker.addresses
        }
        found[self.parts.node_id] = Address(session.advertised_host, session.advertised_port)
        return found

    def allows(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> bool:
        authorizer, session = self.parts.authorizer, self.session
        return authorizer is None or authorizer.allows(
            session.principal, session.peer_host, operation, resource, name
        )

    def would_allow(
        self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME
    ) -> bool:
        """For where a no refuses nothing: it shortens a list, or another permission may do."""
        authorizer, session = self.parts.authorizer, self.session
        return authorizer is None or authorizer.allows(
            session.principal, session.peer_host, operation, resource, name, quiet=True
        )

    def allows_some(self, operation: Operation, resource: Resource) -> bool:
        authorizer, session = self.parts.authorizer, self.session
        return authorizer is None or authorizer.allows_some(
            session.principal, session.peer_host, operation, resource
        )

    def allows_creating(self, topic: str) -> bool:
        return self.would_allow(Operation.CREATE, Resource.CLUSTER) or self.allows(
            Operation.CREATE, Resource.TOPIC, topic
        )

    def require(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> None:
        """Raises the resource's authorization error unless the operation is allowed."""
        if self.parts.authorizer is not None and not self.allows(operation, resource, name):
            raise KafkaError(ErrorCode[f"{resource.name}_AUTHORIZATION_FAILED"])

    def check_mutation(self) -> None:
        """Raises KafkaError if the client's quota lets it create or delete no partition now."""
        if self.throttle:
            self.throttle.check_mutation()

    def count_mutation(self, partitions: int) -> None:
        if self.throttle:
            self.throttle.count_mutation(partitions)

    def authorized_operations(self, resource: Resource, name: str = CLUSTER_NAME) -> int:
        """The bit set that describe calls report."""
        if resource is Resource.CLUSTER and not self.would_allow(Operation.DESCRIBE, resource):
            return 0
        allowed = (op for op in OPERATIONS_ON[resource] if self.would_allow(op, resource, name))
        return sum(1 << op for op in allowed)


Handler = Callable[[Any, Call], Handled]
