"""Changing the states of many partitions, in writes of a size that any store takes."""

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from broker.metadata.image import Image
from broker.metadata.leadership import Outlook
from broker.metadata.reports import outlooks
from broker.metadata.service import Metadata
from broker.metadata.store import MAX_BYTES_PER_WRITE, MAX_KEYS_PER_WRITE, Changes
from broker.metadata.topics import TOPICS, PartitionState, Topic

# Gives a partition's next state, or the same object. It is asked again if its answer came too late.
Revision = Callable[[Topic, int, Outlook], PartitionState]


async def revise(
    metadata: Metadata, topics: Iterable[str], revision: Revision, reading: Collection[str] = ()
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
            if (topic := image.topics.get(name)) and (revised := _revised(image, topic, revision)):
                changes |= TOPICS.put(name, revised)
                size += len(changes[TOPICS.key(name)] or b"")
        return changes

    while waiting:
        await metadata.change(decide, reading)
        del waiting[:taken]


def _revised(image: Image, topic: Topic, revision: Revision) -> Topic | None:
    outlook = outlooks(image, topic)
    states = tuple(revision(topic, index, outlook(index)) for index in range(len(topic.partitions)))
    return None if states == topic.partitions else replace(topic, partitions=states)
