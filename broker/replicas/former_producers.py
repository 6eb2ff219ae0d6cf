"""Remembers who wrote to partitions that were deleted, in case their names come back.

Such a producer goes on counting, so its first batch in the new partition is not out of order.
librdkafka would take a refusal as fatal.
"""

from collections.abc import Container

from protocol.topic_partition import TopicPartition
from storage.log.producers import Producers

MAX_REMEMBERED = 50_000  # producer ids, over all partitions


class FormerProducers:
    def __init__(self) -> None:
        self._by_partition: dict[TopicPartition, frozenset[int]] = {}  # oldest deletion first
        self._count = 0

    def of(self, key: TopicPartition) -> Container[int]:
        return self._by_partition.get(key, ())

    def add(self, key: TopicPartition, producers: Producers) -> None:
        if not producers.by_id:
            return
        before = self._by_partition.pop(key, frozenset())
        after = self._by_partition[key] = before.union(producers.by_id)
        self._count += len(after) - len(before)
        while self._count > MAX_REMEMBERED:
            self._count -= len(self._by_partition.pop(next(iter(self._by_partition))))
