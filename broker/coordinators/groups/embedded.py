"""The subscriptions and assignments that classic consumers pass through the broker as bytes."""

from typing import TypeVar

from protocol.codec import Message, decoder, encode
from protocol.errors import MalformedMessage
from protocol.messages.consumer_protocol import (
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)

CONSUMER = "consumer"  # their protocol type

M = TypeVar("M", bound=Message)


def read_subscription(data: bytes) -> ConsumerProtocolSubscription:
    return _read(ConsumerProtocolSubscription, _version_of(data), data)


def read_topic_names(subscription: bytes) -> list[str]:
    """Reads only what every version starts with."""
    return _read(
        ConsumerProtocolSubscription, min(_version_of(subscription), 0), subscription
    ).topics


def read_assignment(data: bytes) -> ConsumerProtocolAssignment:
    if not data:  # the member has not been given one
        return ConsumerProtocolAssignment()
    return _read(ConsumerProtocolAssignment, _version_of(data), data)


def write_assignment(assignment: ConsumerProtocolAssignment, subscription: bytes) -> bytes:
    """In the version in which the member wrote its subscription."""
    version = max(_version_of(subscription), 0)
    return version.to_bytes(2) + encode(assignment, version)


def _version_of(data: bytes) -> int:
    # Newer versions only add fields at the end.
    return min(int.from_bytes(data[:2], signed=True), ConsumerProtocolSubscription.VERSIONS[-1])


def _read(cls: type[M], version: int, data: bytes) -> M:
    if version < 0 or len(data) < 2:
        raise MalformedMessage(f"{cls.__name__} has no valid version")
    return decoder(cls, version)(memoryview(data), 2)
