"""Changing the states of many partitions, in writes of a size that any store takes."""

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from broker.metadata.image import Image
from broker.metadata.leadership import Conditions
from broker.metadata.reports import conditions_of
from broker.metadata.service import Metadata
from broker.metadata.store import MAX_BYTES_PER_WRITE, MAX_KEYS_PER_WRITE, Changes
from broker.metadata.topics import TOPICS, PartitionState, Topic

# Gives a partition's next state, or the same object. It is asked again if its answer came too late.
Decision = Callable[[Topic, int, Conditions], PartitionState]


async def update_partitions(
    metadata: Metadata, topics: Iterable[str], decision: Decision, reading: Collection[str] = ()
) -> None:
    """Each topic's partitions change together, and once. Raises KafkaError."""
    waiting, taken = list(topics), 0

    def decide(image: Image) -> Changes:
        nonlocal taken
        changes: dict[str, bytes | None] = {}
        size = taken = 0
        for name in waiting:
            if size > MAX_BYTES_PER_WRITE or len(changes) == MAX_KEYS_PER_WRITE:
                break
            taken += 1
            if (topic := image.topics.get(name)) and (updated := _updated(image, topic, decision)):
                changes |= TOPICS.put(name, updated)
                size += len(changes[TOPICS.key(name)] or b"")
        return changes

    while waiting:
        await metadata.change(decide, reading)
        del waiting[:taken]


def _updated(image: Image, topic: Topic, decision: Decision) -> Topic | None:
    conditions_at = conditions_of(image, topic)
    states = tuple(
        decision(topic, index, conditions_at(index)) for index in range(len(topic.partitions))
    )
    return None if states == topic.partitions else replace(topic, partitions=states)
