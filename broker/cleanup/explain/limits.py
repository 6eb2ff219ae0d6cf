"""The limits on size, which take a segment after more writing, whatever its age."""

import asyncio
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from broker.cleanup.expiry import PARTITIONS_A_TURN
from broker.replicas.partition import Partition
from storage.cleanup.retention import budget_order, budgeted_size, gives_way
from storage.config import LogConfig
from storage.log.summary import LogSummary

Room = dict[int, int]  # by base offset: the bytes still to be written before the segment goes


class DiskUse(Struct, frozen=True):
    total_bytes: int
    logs: dict[Partition, LogSummary]  # those from which the budget may take

    def room(self, budget: int, wanted: Iterable[Partition]) -> dict[Partition, Room]:
        """0 or less for a segment that goes now. Call on a thread."""
        rooms: dict[Partition, Room] = {each: {} for each in wanted}
        room = budget - self.total_bytes + 1
        for partition, segment in budget_order(self.logs):
            if partition in rooms:
                rooms[partition][segment.base_offset] = room
            room += segment.size
        return rooms


async def disk_use(
    partitions: list[Partition],
    supposed: Mapping[Partition, LogConfig],
    summary: Callable[[Partition], LogSummary],
) -> DiskUse:
    total_bytes, logs = 0, {}
    for count, each in enumerate(partitions, 1):
        if not count % PARTITIONS_A_TURN:
            await asyncio.sleep(0)
        config = supposed.get(each, each.log.config)
        total_bytes += budgeted_size(each.log, config)
        if each.online and each.log.size and gives_way(each.log, config):
            logs[each] = summary(each)
    return DiskUse(total_bytes, logs)


def room_in_partition(log: LogSummary, config: LogConfig) -> Room:
    """Under `retention.bytes`. Only what follows a segment counts, so the active one needs all."""
    room, after = {}, log.size
    for segment in log.segments if config.delete and config.retention_bytes >= 0 else ():
        after -= segment.size
        if segment.size and not log.is_unfinished(segment):
            room[segment.base_offset] = config.retention_bytes - after
    return room
