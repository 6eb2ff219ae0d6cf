"""Getting a transaction's markers to its partitions, wherever those are."""

from collections.abc import Iterable
from typing import Protocol

from broker.coordinators.runtime.machine import Producer
from broker.replicas.manager import Partitions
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

    async def write(
        self, producer: Producer, marker: Marker, targets: Iterable[TopicPartition]
    ) -> dict[TopicPartition, ErrorCode]:
        results = dict.fromkeys(targets, ErrorCode.NONE)
        # A marker's time starts its producer's expiry, so it is on the clock that tests move.
        batch = build_marker(producer.id, producer.epoch, marker, self._clock.now_ms())
        appended = []
        for target in results:
            try:
                partition = self._partitions.lead(*target)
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
