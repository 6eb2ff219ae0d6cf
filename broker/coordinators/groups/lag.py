"""How far groups are behind, in offsets and in time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from broker.coordinators.groups.overview import GroupOverview, OffsetOverview, Uncommitted
from broker.coordinators.groups.positions import lag_of
from broker.metadata.image import Image
from broker.replicas.ends import NOTHING_UNREAD, Ends
from broker.runtime.turns import in_turns
from protocol.records.batch import NO_TIMESTAMP
from protocol.topic_partition import TopicPartition
from storage.clock import Clock


async def add_uncommitted(groups: Sequence[GroupOverview], image: Image) -> None:
    """The other partitions of each topic that a group is assigned, or has an offset in."""
    async for group in in_turns(groups):
        committed = defaultdict[str, set[int]](set)
        async for each in in_turns(group.offsets):
            committed[each.topic].add(each.partition)
        names = set(committed).union(*(member.partitions or () for member in group.members))
        async for name in in_turns(sorted(names & image.topics.keys())):
            missing = set(range(len(image.topics[name].partitions))) - committed[name]
            group.uncommitted.extend(Uncommitted(name, index) for index in sorted(missing))


async def add_lag(groups: Sequence[GroupOverview], ends: Ends, clock: Clock) -> None:
    wanted = defaultdict[TopicPartition, set[int]](set)
    async for each, offset in in_turns(_positions(groups)):
        wanted[TopicPartition(each.topic, each.partition)].add(offset or 0)
    found, now_ms = await ends.find(wanted), clock.real_ms()
    async for each, offset in in_turns(_positions(groups)):
        if end := found.get(TopicPartition(each.topic, each.partition)):
            each.end_offset = end.high_watermark
            if offset is None or offset >= 0:
                each.lag = lag_of(offset, end.start_offset, end.high_watermark)
                each.lag_ms = _age(end.timestamps.get(offset or 0, NO_TIMESTAMP), now_ms)


def _positions(
    groups: Sequence[GroupOverview],
) -> Iterator[tuple[OffsetOverview | Uncommitted, int | None]]:
    for group in groups:
        yield from ((each, each.offset) for each in group.offsets)
        yield from ((each, None) for each in group.uncommitted)


def _age(timestamp: int, now_ms: int) -> int | None:
    if timestamp == NO_TIMESTAMP:
        return None
    return 0 if timestamp == NOTHING_UNREAD else max(now_ms - timestamp, 0)
