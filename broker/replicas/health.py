"""Partitions that lack a leader or replicas, and disks that are full."""

from collections.abc import Iterator, Sequence

from broker.metadata.image import Image
from broker.metadata.service import Metadata
from broker.replicas.manager import Partitions
from broker.runtime.health import Reason

MOST_NAMED = 5

Place = tuple[str, int]


def reasons(metadata: Metadata, partitions: Partitions) -> Iterator[Reason]:
    for volume in partitions.volumes:
        if volume.full:
            text = f"The disk of {volume.directory.path} is full, so writes are refused. Make room."
            yield Reason("disk_full", text)
    if places := leaderless(metadata.image):
        text = "a leader, and cannot be read or written. Start the brokers that hold the replicas."
        yield Reason("leaderless", f"{_subject(places)} without {text}")
    if places := [each.key for each in partitions.all() if each.state.is_under_replicated]:
        text = "short of in-sync replicas. Start any broker that is down, and let it catch up."
        yield Reason("under_replicated", f"{_subject(places)} {text}")


def leaderless(image: Image) -> list[Place]:
    """In the whole cluster. A leader that is gone counts before the controller has noticed."""
    if not image.clustered:
        return []
    return [
        (topic.name, index)
        for topic in image.topics.values()
        for index, state in enumerate(topic.partitions)
        if state.leader not in image.brokers
    ]


def offline(image: Image, partitions: Partitions) -> set[Place]:
    """Those without a leader, and those whose replica on this broker has stopped."""
    stopped = (each.key for each in partitions.all() if not each.online)
    return {*leaderless(image), *stopped, *partitions.missing, *partitions.failures}


def _subject(places: Sequence[Place]) -> str:
    names = ", ".join(f"{topic}-{index}" for topic, index in places[:MOST_NAMED])
    if len(places) > MOST_NAMED:
        names += f" and {len(places) - MOST_NAMED} more partitions"
    return f"{names} {'are' if places[1:] else 'is'}"
