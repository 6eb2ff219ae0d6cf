"""Produce: appends one batch to each partition that is named."""

from time import monotonic

from broker.metadata.topics import INTERNAL_TOPICS
from broker.network.conversation import Hangup
from broker.replicas.partition import Partition
from broker.requests.context import Call, Handled
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.produce import (
    BatchIndexAndErrorMessage,
    PartitionProduceResponse,
    ProduceRequest,
    ProduceResponse,
    TopicProduceResponse,
)
from protocol.records.batch import TRANSACTIONAL
from storage.log.log import Appended
from storage.log.validation import Admitted, OverBudget, RecordsRejected, admit

FIRST_VERSION_WITH_BATCHES = 3
FIRST_VERSION_WITH_STORAGE_ERROR = 4
FIRST_VERSION_WITH_ZSTD = 7
FIRST_VERSION_WITH_ABORTABLE = 11
ACKS_NONE, ACKS_LEADER, ACKS_ALL = 0, 1, -1
# Work beyond these goes to a thread, so that other clients keep their latency.
INLINE_INFLATE_BYTES = 1 << 20
INLINE_SECONDS = 0.005

Result = PartitionProduceResponse
Slow = tuple[Partition, Admitted | memoryview, Result]
Uncommitted = tuple[Partition, int, int, Result]  # with the leader's term, and the offset to reach
_NO_RECORDS = memoryview(b"")
# The errors for which Kafka leaves the log's start out.
_TERSE_ERRORS = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.KAFKA_STORAGE_ERROR,
)


def handle(request: ProduceRequest, call: Call) -> Handled:
    if call.version < FIRST_VERSION_WITH_BATCHES:
        raise Hangup(f"it sent Produce version {call.version}, whose message formats are gone")
    topics = []
    slow: list[Slow] = []
    uncommitted: list[Uncommitted] = []
    allow_zstd, is_first = call.version >= FIRST_VERSION_WITH_ZSTD, True
    wakeups = call.node.connections.wakeups
    for topic in request.topic_data:
        results = []
        for data in topic.partition_data:
            results.append(result := Result(data.index))
            partition, records = None, data.records or _NO_RECORDS
            try:
                partition = writable(request, call, topic.name, data.index)
                if not is_first and monotonic() > call.began + INLINE_SECONDS:
                    raise OverBudget
                is_first = False
                config, now_ms = partition.log.config, call.node.clock.real_ms()
                admitted = admit(records, config, now_ms, allow_zstd, INLINE_INFLATE_BYTES)
                if admitted.header.attributes & TRANSACTIONAL and _needs_verifying(
                    request, call, partition, admitted
                ):
                    admitted.batch = bytearray(admitted.batch)
                    slow.append((partition, admitted, result))
                else:
                    appended = partition.append(admitted)
                    is_last = data is topic.partition_data[-1] and topic is request.topic_data[-1]
                    if is_last and wakeups.due:
                        wakeups.run_oldest()  # one woken reader goes ahead, however many wait
                    report(partition, appended, result, uncommitted)
            except OverBudget:
                assert partition is not None
                slow.append((partition, memoryview(bytearray(records)), result))
            except KafkaError as error:
                refuse(call, partition, result, error)
        topics.append(TopicProduceResponse(topic.name, results))
    if slow or uncommitted or request.acks == ACKS_NONE:
        return finish(request, call, ProduceResponse(topics), slow, uncommitted)
    return ProduceResponse(topics)


async def finish(
    request: ProduceRequest,
    call: Call,
    response: ProduceResponse,
    slow: list[Slow],
    uncommitted: list[Uncommitted],
) -> ProduceResponse | None:
    for partition, copy, result in slow:
        try:
            admitted = await _admit_slowly(request, call, partition, copy)
            report(partition, partition.append(admitted), result, uncommitted)
        except KafkaError as error:
            refuse(call, partition, result, error)
    if request.acks == ACKS_NONE:
        _hang_up_on_failure(response.responses)
        return None
    if uncommitted:
        call.overlaps = True
        await _await_acknowledgement(request, call, uncommitted)
    return response


def writable(request: ProduceRequest, call: Call, topic: str, index: int) -> Partition:
    node = call.node
    if node.authorizer:
        call.require(Operation.WRITE, Resource.TOPIC, topic)
    partition = node.partitions.lead(topic, index)
    if not ACKS_ALL <= request.acks <= ACKS_LEADER:
        raise KafkaError(ErrorCode.INVALID_REQUIRED_ACKS)
    if topic in INTERNAL_TOPICS:
        message = f"Clients cannot write to the internal topic {topic}."
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
    if partition.volume.full:
        raise disk_full()
    if partition.followers and request.acks == ACKS_ALL:
        partition.require_in_sync()
    return partition


def _needs_verifying(
    request: ProduceRequest, call: Call, partition: Partition, admitted: Admitted
) -> bool:
    header = admitted.header
    if not header.attributes & TRANSACTIONAL:
        return False
    if request.transactional_id is None:
        raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    call.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id)
    producers = partition.log.producers
    return not producers.has_open_transaction(header.producer_id, header.producer_epoch)


async def _admit_slowly(
    request: ProduceRequest, call: Call, partition: Partition, batch: Admitted | memoryview
) -> Admitted:
    node = call.node
    if isinstance(batch, Admitted):
        admitted = batch
    else:
        config, allow_zstd = partition.log.config, call.version >= FIRST_VERSION_WITH_ZSTD
        admitted = await node.workers.crunch(
            lambda: admit(batch, config, node.clock.real_ms(), allow_zstd)
        )
    if _needs_verifying(request, call, partition, admitted):
        header = admitted.header
        with partition.verifying(header.producer_id):
            await node.transactions.verify(
                request.transactional_id or "",
                header.producer_id,
                header.producer_epoch,
                partition.topic,
                partition.index,
            )
    return admitted


def report(
    partition: Partition, appended: Appended, result: Result, uncommitted: list[Uncommitted]
) -> None:
    log = partition.log
    result.base_offset = appended.base_offset
    result.log_append_time_ms = appended.log_append_time
    result.log_start_offset = log.start_offset
    if appended.next_offset > log.high_watermark:
        uncommitted.append((partition, partition.term, appended.next_offset, result))


async def _await_acknowledgement(
    request: ProduceRequest, call: Call, uncommitted: list[Uncommitted]
) -> None:
    deadline = monotonic() + request.timeout_ms / 1000
    for partition, term, offset, result in uncommitted:
        try:
            if partition.term != term:  # lost meanwhile, and perhaps cut back
                raise partition.refusal()
            if request.acks == ACKS_ALL or not partition.followers:
                await partition.committed(offset, max(deadline - monotonic(), 0))
            elif partition.owes_sync and partition.log.recovery_point < offset:
                await partition.flush()
        except KafkaError as error:
            refuse(call, None, result, error)


def refuse(call: Call, partition: Partition | None, result: Result, error: KafkaError) -> None:
    code = error.code
    if code == ErrorCode.KAFKA_STORAGE_ERROR and call.version < FIRST_VERSION_WITH_STORAGE_ERROR:
        code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    if code == ErrorCode.TRANSACTION_ABORTABLE and call.version < FIRST_VERSION_WITH_ABORTABLE:
        code = ErrorCode.INVALID_TXN_STATE
    result.error_code, result.error_message = code, error.message
    result.base_offset = result.log_append_time_ms = -1
    if partition is not None and code not in _TERSE_ERRORS:
        result.log_start_offset = partition.log.start_offset
    if isinstance(error, RecordsRejected):
        result.record_errors = [BatchIndexAndErrorMessage(*each) for each in error.record_errors]


def disk_full() -> KafkaError:
    return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, "The broker's disk is full.")


def unanswerable(code: int) -> Hangup:
    """Hanging up is the only way to tell a producer that wants no reply."""
    return Hangup(f"its write with acks=0 failed with {ErrorCode(code).name}")


def _hang_up_on_failure(topics: list[TopicProduceResponse]) -> None:
    for topic in topics:
        for result in topic.partition_responses:
            if result.error_code:
                raise unanswerable(result.error_code)
