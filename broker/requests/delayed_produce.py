"""A Produce request whose batches wait: for the append, and then for the sync or the replicas."""

from msgspec import Struct

from broker.network.frame_handler import Hangup
from broker.replicas.partition import Partition
from broker.requests.delayed import Delayed
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    PartitionProduceResponse,
    ProduceResponse,
)
from storage.log.append import Appended
from storage.log.validation import RecordsRejected, ValidBatch

ACKS_NONE, ACKS_LEADER, ACKS_ALL = 0, 1, -1
FIRST_VERSION_WITH_STORAGE_ERROR = 4
FIRST_VERSION_WITH_ABORTABLE = 11

Result = PartitionProduceResponse
_WAITING = ErrorCode.REQUEST_TIMED_OUT  # which is what a result then says if the deadline comes
# The errors for which Kafka leaves the log's start out.
_TERSE_ERRORS = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.KAFKA_STORAGE_ERROR,
)


class DelayedProduce(Delayed):
    __slots__ = ("acks", "needs_replicas", "response", "unfinished", "version")

    def __init__(self, acks: int, version: int) -> None:
        super().__init__()
        self.response = ProduceResponse([])
        self.acks = acks
        self.version = version
        self.unfinished = 0
        self.needs_replicas = False

    def write(self, partition: Partition, batch: ValidBatch, result: Result) -> None:
        self.unfinished += 1
        result.error_code = _WAITING
        partition.queue(batch, _Write(self, partition, result).appended)
        if self.acks == ACKS_NONE:
            # A failure is told by hanging up, and no later request may have passed it by then.
            partition.append_queued()
        elif partition.followers and self.acks == ACKS_ALL:
            self.needs_replicas = True

    def refuse(self, result: Result, error: KafkaError, partition: Partition | None) -> None:
        code = error.code
        if (
            code == ErrorCode.KAFKA_STORAGE_ERROR
            and self.version < FIRST_VERSION_WITH_STORAGE_ERROR
        ):
            code = ErrorCode.NOT_LEADER_OR_FOLLOWER
        if code == ErrorCode.TRANSACTION_ABORTABLE and self.version < FIRST_VERSION_WITH_ABORTABLE:
            code = ErrorCode.INVALID_TXN_STATE
        result.error_code, result.error_message = code, error.message
        result.base_offset = result.log_append_time_ms = -1
        if partition is not None and code not in _TERSE_ERRORS:
            result.log_start_offset = partition.log.start_offset
        if isinstance(error, RecordsRejected):
            result.record_errors = [BatchIndexAndErrorMessage(*e) for e in error.record_errors]

    def answer(self, timeout_ms: int) -> "DelayedProduce | ProduceResponse | None":
        """What the handler returns, once it has given every batch to `write` or `refuse`."""
        if self.acks == ACKS_NONE:
            for result in self._results():
                if result.error_code:
                    raise Hangup(
                        f"its write with acks=0 failed with {ErrorCode(result.error_code).name}"
                    )
            return None
        if not self.unfinished:
            return self.response
        if self.needs_replicas:
            self.expire_after(timeout_ms / 1000)
        return self

    def expire(self) -> None:
        for result in self._results():
            if result.error_code == _WAITING:
                self.refuse(result, KafkaError(ErrorCode.REQUEST_TIMED_OUT), None)
        self.complete(self.response)

    def _results(self) -> list[Result]:
        return [result for topic in self.response.responses for result in topic.partition_responses]


class _Write(Struct, gc=False):
    """One partition's share."""

    produce: DelayedProduce
    partition: Partition
    result: Result

    def appended(self, outcome: Appended | KafkaError) -> None:
        partition, result, acks = self.partition, self.result, self.produce.acks
        if isinstance(outcome, KafkaError):
            self._finish(outcome, partition)
            return
        result.base_offset = outcome.base_offset
        result.log_append_time_ms = outcome.log_append_time
        result.log_start_offset = partition.log.start_offset
        if acks == ACKS_NONE:
            self._finish(None)
        else:
            partition.when_acknowledged(outcome.next_offset, acks == ACKS_ALL, self._finish)

    def _finish(self, error: KafkaError | None, partition: Partition | None = None) -> None:
        produce = self.produce
        if error is None:
            self.result.error_code = 0
        else:
            produce.refuse(self.result, error, partition)
        produce.unfinished -= 1
        if not produce.unfinished:
            produce.complete(produce.response)
