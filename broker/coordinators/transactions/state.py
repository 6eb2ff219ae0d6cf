"""What is known about one transactional id."""

from enum import IntEnum

from msgspec import Struct

from broker.coordinators.runtime.machine import Producer
from protocol.topic_partition import TopicPartition

NO_PRODUCER = Producer(-1, -1)
MAX_EPOCH = 2**15 - 1  # never given to a producer, so that there is always one left to fence with


class Status(IntEnum):
    """The values are those that Kafka stores. The last two are never stored, only named."""

    EMPTY = 0
    ONGOING = 1
    PREPARE_COMMIT = 2
    PREPARE_ABORT = 3
    COMPLETE_COMMIT = 4
    COMPLETE_ABORT = 5
    DEAD = 6
    PREPARE_EPOCH_FENCE = 7

    @property
    def label(self) -> str:
        """The name on the wire, such as `PrepareCommit`."""
        return self.name.title().replace("_", "")


class Transaction(Struct, frozen=True):
    producer: Producer
    timeout_ms: int
    updated_ms: int  # on the movable clock, because it decides when the id expires
    status: Status = Status.EMPTY
    partitions: frozenset[TopicPartition] = frozenset()
    started_ms: int = -1  # on the real clock, because it decides the timeout after a restart
    # Who held the id until the end of its transaction raised the epoch, and may not know yet.
    predecessor: Producer | None = None
    # Only in a log written by Kafka, which picks the id that follows the last epoch in advance.
    next_producer_id: int = -1

    @property
    def is_prepared(self) -> bool:
        """Whether the result is decided, and the markers may still be missing."""
        return self.status in (Status.PREPARE_COMMIT, Status.PREPARE_ABORT)

    @property
    def is_idle(self) -> bool:
        return self.status is not Status.ONGOING and not self.is_prepared

    @property
    def commits(self) -> bool:
        return self.status in (Status.PREPARE_COMMIT, Status.COMPLETE_COMMIT)

    @property
    def is_out_of_epochs(self) -> bool:
        return self.producer.epoch >= MAX_EPOCH - 1


def next_epoch(producer: Producer) -> Producer:
    return Producer(producer.id, min(producer.epoch + 1, MAX_EPOCH))
