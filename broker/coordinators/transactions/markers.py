"""Getting a transaction's markers to its partitions, wherever those are."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from broker.coordinators.runtime.machine import Producer
from broker.replicas.manager import Partitions
from broker.replicas.partition import ANY_EPOCH
from broker.runtime.rate_limited_log import RateLimitedLog
from protocol.errors import ErrorCode, KafkaError
from protocol.records.markers import Marker, build_marker
from protocol.topic_partition import TopicPartition
from storage.clock import Clock


class MarkerWriter(Protocol):
    async def write(
        self, producer: Producer, marker: Marker, targets: Iterable[TopicPartition]
    ) -> dict[TopicPartition, ErrorCode]:
        """Try each partition once. NONE means that its marker is below the high watermark."""


class LocalMarkerWriter:
    """Writes to the partitions that this broker leads."""

    def __init__(self, partitions: Partitions, clock: Clock) -> None:
        self._partitions = partitions
        self._clock = clock
        self._unanswered: dict[int, int] = {}  # the highest count that each sender has told
        self._log = RateLimitedLog()

    def is_late(self, sender: int, unanswered: int) -> bool:
        """Whether a request was overtaken by one sent after its sender had given up on an answer.

        That may have been its retry, and it would then end the producer's next transaction.
        """
        highest = self._unanswered[sender] = max(unanswered, self._unanswered.get(sender, 0))
        if unanswered < highest:
            self._log.warning("late markers refused")
        return unanswered < highest

    async def write(
        self,
        producer: Producer,
        marker: Marker,
        targets: Iterable[TopicPartition],
        leader_epochs: Mapping[TopicPartition, int] = {},
    ) -> dict[TopicPartition, ErrorCode]:
        results = dict.fromkeys(targets, ErrorCode.NONE)
        # A marker's time starts its producer's expiry, so it is on the clock that tests move.
        batch = build_marker(producer.id, producer.epoch, marker, self._clock.now_ms())
        appended = []
        for target in results:
            try:
                partition = self._partitions.lead(*target, leader_epochs.get(target, ANY_EPOCH))
                partition.append_own(batch.copy())
                appended.append((target, partition, partition.term, partition.log.end_offset))
            except KafkaError as error:
                results[target] = error.code
        for target, partition, term, end_offset in appended:
            try:
                if partition.term != term:  # lost meanwhile, and perhaps the marker with it
                    raise partition.refusal()
                await partition.committed(end_offset)
            except KafkaError as error:
                results[target] = error.code
        return results
