"""How far groups are behind, in offsets and in time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from broker.coordinators.groups.overview import GroupOverview, OffsetOverview
from broker.coordinators.groups.positions import lag_of
from broker.replicas.ends import NOTHING_UNREAD, Ends
from broker.runtime.turns import in_turns
from protocol.records.batch import NO_TIMESTAMP
from protocol.topic_partition import TopicPartition
from storage.clock import Clock


async def add_lag(groups: Sequence[GroupOverview], ends: Ends, clock: Clock) -> None:
    wanted = defaultdict[TopicPartition, set[int]](set)
    async for each in in_turns(_offsets(groups)):
        wanted[TopicPartition(each.topic, each.partition)].add(each.offset)
    found, now_ms = await ends.find(wanted), clock.real_ms()
    async for each in in_turns(_offsets(groups)):
        if end := found.get(TopicPartition(each.topic, each.partition)):
            each.end_offset = end.high_watermark
            if each.offset >= 0:
                each.lag = lag_of(each.offset, None, end.high_watermark)
                each.lag_ms = _age(end.timestamps.get(each.offset, NO_TIMESTAMP), now_ms)


def _offsets(groups: Sequence[GroupOverview]) -> Iterator[OffsetOverview]:
    return (each for group in groups for each in group.offsets)


def _age(timestamp: int, now_ms: int) -> int | None:
    if timestamp == NO_TIMESTAMP:
        return None
    return 0 if timestamp == NOTHING_UNREAD else max(now_ms - timestamp, 0)
