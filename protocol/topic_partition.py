"""The name of a partition: its topic and its number."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

T = TypeVar("T", str, bytes)  # a topic's name or its id


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


def by_topic(partitions: Iterable[tuple[T, int]]) -> dict[T, list[int]]:
    """The indexes of each topic, in order."""
    indexes: dict[T, list[int]] = {}
    for topic, index in sorted(partitions):
        indexes.setdefault(topic, []).append(index)
    return indexes
