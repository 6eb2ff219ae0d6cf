"""Produce: appends one batch to each partition that is named."""

from time import monotonic

from broker.coordinators.runtime.machine import Producer
from broker.coordinators.transactions.errors import for_produce
from broker.metadata.topics import INTERNAL_TOPICS
from broker.network.frame_handler import Hangup
from broker.replicas.partition import Partition, disk_full
from broker.requests.context import Call, Handled
from broker.requests.delayed import Delayed
from broker.requests.delayed_produce import ACKS_ALL, ACKS_LEADER, DelayedProduce, Result
from broker.security.access import Operation, Resource
from protocol.codec import Response
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.produce import ProduceRequest, TopicProduceResponse
from protocol.records.batch import TRANSACTIONAL
from storage.log.validation import OverBudget, ValidBatch, validate

FIRST_VERSION_WITH_BATCHES = 3
FIRST_VERSION_WITH_ZSTD = 7
FIRST_VERSION_THAT_ADDS_PARTITIONS = 12  # to the transaction
# Work beyond these goes to a thread, so that other clients keep their latency.
INLINE_DECOMPRESS_BYTES = 1 << 20
INLINE_SECONDS = 0.005

# A batch that a thread must validate, or that a coordinator or the schema registry must confirm.
_Slow = tuple[Partition, ValidBatch | memoryview, Result]
_Write = tuple[Partition, ValidBatch, Result]
_NO_RECORDS = memoryview(b"")


def handle(request: ProduceRequest, call: Call) -> Handled:
    if call.version < FIRST_VERSION_WITH_BATCHES:
        raise Hangup(f"it sent Produce version {call.version}, whose message formats are gone")
    produce = DelayedProduce(request.acks, call.version)
    slow: list[_Slow] = []
    is_first = True
    allow_zstd, now_ms = call.version >= FIRST_VERSION_WITH_ZSTD, call.parts.clock.real_ms()
    for topic in request.topic_data:
        results: list[Result] = []
        produce.response.responses.append(TopicProduceResponse(topic.name, results))
        for data in topic.partition_data:
            results.append(result := Result(data.index))
            partition, records = None, data.records or _NO_RECORDS
            try:
                partition = _writable(request, call, topic.name, data.index)
                if not is_first and monotonic() > call.began + INLINE_SECONDS:
                    raise OverBudget
                is_first = False
                config = partition.log.config
                batch = validate(records, config, now_ms, allow_zstd, INLINE_DECOMPRESS_BYTES)
            except OverBudget:
                assert partition is not None
                slow.append((partition, memoryview(bytearray(records)), result))
            except KafkaError as error:
                produce.refuse(result, error, partition)
            else:
                batch.data = bytearray(batch.data)
                if config.schema_validation or (
                    batch.header.attributes & TRANSACTIONAL
                    and not _goes_on(request, call, partition, batch)
                ):
                    slow.append((partition, batch, result))
                else:
                    produce.write(partition, batch, result)
    if slow:
        return _finish_slowly(request, call, produce, slow)
    call.overlaps = True
    return produce.answer(request.timeout_ms)


def _writable(request: ProduceRequest, call: Call, topic: str, index: int) -> Partition:
    parts = call.parts
    if parts.authorizer:
        call.require(Operation.WRITE, Resource.TOPIC, topic)
    partition = parts.partitions.lead(topic, index)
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


def _goes_on(request: ProduceRequest, call: Call, partition: Partition, batch: ValidBatch) -> bool:
    """Whether a transactional batch belongs to a transaction that is open in the partition."""
    header, name = batch.header, request.transactional_id
    return (
        name is not None
        and call.allows(Operation.WRITE, Resource.TRANSACTIONAL_ID, name)
        and partition.log.producers.has_open_transaction(header.producer_id, header.producer_epoch)
    )


async def _finish_slowly(
    request: ProduceRequest, call: Call, produce: DelayedProduce, slow: list[_Slow]
) -> Response | None:
    beginning: dict[Producer, list[_Write]] = {}
    while slow:
        partition, batch, result = slow.pop(0)
        try:
            if not isinstance(batch, ValidBatch):
                batch = await _validate_on_thread(call, partition, batch)
            if partition.log.config.schema_validation:
                from broker.registry import validation

                await validation.check(
                    batch, partition, call.parts.schemas.store, call.parts.workers
                )
        except KafkaError as error:
            produce.refuse(result, error, partition)
            continue
        if batch.header.is_transactional and not _goes_on(request, call, partition, batch):
            producer = Producer(batch.header.producer_id, batch.header.producer_epoch)
            beginning.setdefault(producer, []).append((partition, batch, result))
        else:
            produce.write(partition, batch, result)
    for producer, writes in beginning.items():
        await _begin(request.transactional_id, producer, writes, call, produce)
    call.overlaps = True
    answer = produce.answer(request.timeout_ms)
    return await answer.result() if isinstance(answer, Delayed) else answer


async def _validate_on_thread(call: Call, partition: Partition, records: memoryview) -> ValidBatch:
    config, clock = partition.log.config, call.parts.clock
    allow_zstd = call.version >= FIRST_VERSION_WITH_ZSTD
    return await call.parts.workers.run_serially(
        lambda: validate(records, config, clock.real_ms(), allow_zstd)
    )


async def _begin(
    name: str | None, producer: Producer, writes: list[_Write], call: Call, produce: DelayedProduce
) -> None:
    """Writes a transaction's first batches in their partitions, once its coordinator agrees."""
    add = call.version >= FIRST_VERSION_THAT_ADDS_PARTITIONS
    try:
        if name is None:
            raise KafkaError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        call.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, name)
        partitions = [partition for partition, _, _ in writes]
        missing = await call.parts.transactions.before_write(name, producer, partitions, add)
    except KafkaError as error:
        for partition, _, result in writes:
            produce.refuse(result, for_produce(error), partition)
        return
    for partition, batch, result in writes:
        if partition.key in missing:
            message = "The partition is not in the transaction."
            produce.refuse(result, KafkaError(ErrorCode.TRANSACTION_ABORTABLE, message), partition)
        elif add and _has_overtaken_the_first(partition, batch):
            message = "A transaction begins at sequence 0."
            code = ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
            produce.refuse(result, KafkaError(code, message), partition)
        else:
            produce.write(partition, batch, result)


def _has_overtaken_the_first(partition: Partition, batch: ValidBatch) -> bool:
    """Where each transaction has its own epoch, that shows even for a producer new to the log."""
    if not batch.header.base_sequence:
        return False
    partition.append_queued()
    return batch.header.producer_id not in partition.log.producers.by_id
