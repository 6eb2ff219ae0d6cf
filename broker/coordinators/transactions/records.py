"""The records of `__transaction_state`, in Kafka's format. Keys and values begin with a version."""

from typing import Annotated

from msgspec import Struct

from broker.coordinators.runtime.machine import Change, Producer
from broker.coordinators.transactions.state import MAX_EPOCH, Status, Transaction
from protocol.codec import Int8, Int16, Int32, Int64, Message, Since, Tag, decoder, encode
from protocol.topic_partition import TopicPartition, by_topic

_KEY_VERSION = 0
_VALUE_VERSION = 1
_VERSION_BYTES = 2
_RAISES_EPOCH = 2  # the transaction version


class TransactionLogKey(Message):
    VERSIONS = range(1)
    FLEXIBLE_FROM = None

    transactional_id: str = ""


class PartitionsSchema(Struct):
    topic: str = ""
    partition_ids: list[Int32] = []


class TransactionLogValue(Message):
    """Kafka's other tagged field serves two-phase commit."""

    VERSIONS = range(2)
    FLEXIBLE_FROM = 1

    producer_id: Int64 = 0
    previous_producer_id: Annotated[Int64, Since(1), Tag(0)] = -1
    next_producer_id: Annotated[Int64, Since(1), Tag(1)] = -1
    producer_epoch: Int16 = 0
    transaction_timeout_ms: Int32 = 0
    transaction_status: Int8 = 0
    transaction_partitions: list[PartitionsSchema] | None = None
    transaction_last_update_timestamp_ms: Int64 = 0
    transaction_start_timestamp_ms: Int64 = 0
    client_transaction_version: Annotated[Int16, Since(1), Tag(2)] = 0


def stored(transactional_id: str, transaction: Transaction) -> Change:
    topics = [PartitionsSchema(*entry) for entry in by_topic(transaction.partitions).items()]
    value = TransactionLogValue(
        producer_id=transaction.producer.id,
        next_producer_id=transaction.next_producer_id,
        producer_epoch=transaction.producer.epoch,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_status=transaction.status,
        transaction_partitions=None if transaction.status is Status.EMPTY else topics,
        transaction_last_update_timestamp_ms=transaction.updated_ms,
        transaction_start_timestamp_ms=transaction.started_ms,
    )
    if predecessor := transaction.predecessor:
        value.previous_producer_id, value.client_transaction_version = predecessor.id, _RAISES_EPOCH
    return Change(_key(transactional_id), _with_version(value, _VALUE_VERSION))


def tombstone(transactional_id: str) -> Change:
    return Change(_key(transactional_id), None)


def read_key(key: bytes) -> str | None:
    """The transactional id, or None for a kind of record from a later Kafka."""
    if _version_of(key) != _KEY_VERSION:
        return None
    read = decoder(TransactionLogKey, _KEY_VERSION)
    return read(memoryview(key), _VERSION_BYTES).transactional_id


def read_value(data: bytes) -> Transaction | None:
    """None for a version from a later Kafka."""
    version = _version_of(data)
    if version not in TransactionLogValue.VERSIONS:
        return None
    value = decoder(TransactionLogValue, version)(memoryview(data), _VERSION_BYTES)
    return Transaction(
        producer=Producer(value.producer_id, value.producer_epoch),
        timeout_ms=value.transaction_timeout_ms,
        updated_ms=value.transaction_last_update_timestamp_ms,
        status=Status(value.transaction_status),
        partitions=frozenset(
            TopicPartition(entry.topic, index)
            for entry in value.transaction_partitions or ()
            for index in entry.partition_ids
        ),
        started_ms=value.transaction_start_timestamp_ms,
        predecessor=_predecessor(value),
        next_producer_id=value.next_producer_id,
    )


def _predecessor(value: TransactionLogValue) -> Producer | None:
    has_ended = value.transaction_status not in (Status.EMPTY, Status.ONGOING)
    if not has_ended or value.client_transaction_version < _RAISES_EPOCH:
        return None
    if value.producer_epoch:
        return Producer(value.producer_id, value.producer_epoch - 1)
    return Producer(value.previous_producer_id, MAX_EPOCH - 1)


def _key(transactional_id: str) -> bytes:
    return _with_version(TransactionLogKey(transactional_id), _KEY_VERSION)


def _with_version(message: Message, version: int) -> bytes:
    return version.to_bytes(_VERSION_BYTES) + encode(message, version)


def _version_of(data: bytes) -> int:
    return int.from_bytes(data[:_VERSION_BYTES], signed=True)
