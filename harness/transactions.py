"""A transactional producer over a raw connection, and reading as a read_committed consumer does.

`try_*` methods return an error code; the others assert success.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, Self

from harness.batches import Record, batch, read_batches
from harness.client import Client, succeeded, unique_name
from harness.waiting import wait_until
from protocol.errors import ErrorCode
from protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from protocol.messages.add_partitions_to_txn import (
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnTopic,
)
from protocol.messages.describe_transactions import DescribeTransactionsRequest
from protocol.messages.end_txn import EndTxnRequest
from protocol.messages.find_coordinator import FindCoordinatorRequest
from protocol.messages.init_producer_id import InitProducerIdRequest
from protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchRequestTopic
from protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitRequestTopic,
)

READ_COMMITTED = 1
GROUP_KEY, TRANSACTION_KEY = 0, 1
# Kafka gives these while it loads a coordinator or writes markers, and clients ask again.
NOT_YET = (
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


def patiently(ask: Callable[[], Any], code_of: Callable[[Any], int] | None = None) -> Any:
    """The first reply that is not one of NOT_YET."""
    code_of = code_of or (lambda reply: reply.error_code)
    (reply,) = wait_until(lambda: [r for r in [ask()] if code_of(r) not in NOT_YET], "an answer")
    return reply


def find_coordinator(client: Client, key: str, key_type: int) -> None:
    """Kafka creates a coordinator's topic only when somebody looks for it."""
    request = FindCoordinatorRequest(key=key, key_type=key_type)
    succeeded(patiently(lambda: client.call(request, 3)))


def committed_offset(
    client: Client, group: str, topic: str, partition: int = 0, *, stable: bool = False
) -> int | ErrorCode:
    find_coordinator(client, group, GROUP_KEY)
    topics = [OffsetFetchRequestTopic(topic, [partition])]
    request = OffsetFetchRequest(group_id=group, topics=topics, require_stable=stable)
    (result,) = succeeded(patiently(lambda: client.call(request, 7))).topics[0].partitions
    return ErrorCode(result.error_code) if result.error_code else result.committed_offset


def read_committed(client: Client, topic: str, partition: int = 0, start: int = 0) -> list[Record]:
    """Up to the last stable offset, a batch at a time, less what the replies call aborted."""
    records: list[Record] = []
    while True:
        options = {"isolation_level": READ_COMMITTED, "partition_max_bytes": 1}
        result = succeeded(client.try_fetch(topic, start, partition, **options))
        if not (fetched := read_batches(result.records)):
            assert start >= result.last_stable_offset, result
            return records
        header = fetched[0].header
        is_aborted = header.is_transactional and any(
            aborted.producer_id == header.producer_id and aborted.first_offset <= header.last_offset
            for aborted in result.aborted_transactions or ()
        )
        if not (header.is_control_batch or is_aborted):
            records += fetched[0].records
        start = header.last_offset + 1


class Transactor:
    """Speaks version 1 of the transaction protocol."""

    PRODUCE, COMMIT_OFFSET, END = 9, 3, 3  # the versions of its requests

    def __init__(self, client: Client, name: str | None = None, timeout_ms: int = 600_000) -> None:
        self.client = client
        self.name = name or unique_name("transactions")
        self.timeout_ms = timeout_ms
        self.id = self.epoch = -1
        self._sequences: Counter[tuple[str, int]] = Counter()
        find_coordinator(client, self.name, TRANSACTION_KEY)

    def try_init(self, version: int = 4) -> ErrorCode:
        """Claims the id and epoch that it holds, if any."""
        request = InitProducerIdRequest(self.name, self.timeout_ms, self.id, self.epoch)
        reply = patiently(lambda: self.client.call(request, version))
        if not reply.error_code:
            self._become(reply)
        return ErrorCode(reply.error_code)

    def init(self) -> Self:
        _check(self.try_init())
        return self

    def try_add(self, topic: str, *partitions: int, version: int = 3) -> list[ErrorCode]:
        topics = [AddPartitionsToTxnTopic(topic, list(partitions or [0]))]
        request = AddPartitionsToTxnRequest([], self.name, self.id, self.epoch, topics)

        def codes() -> list[ErrorCode]:
            (result,) = self.client.call(request, version).results_by_topic_v3_and_below
            entries = sorted(result.results_by_partition, key=lambda e: e.partition_index)
            return [ErrorCode(entry.partition_error_code) for entry in entries]

        return patiently(codes, lambda codes: codes[0])

    def try_write(
        self, topic: str, *records: Record | bytes, partition: int = 0, version: int = 0, **options
    ) -> ErrorCode:
        """Only the Produce request: the partition is not added first."""
        data = batch(
            *records,
            producer_id=self.id,
            producer_epoch=self.epoch,
            base_sequence=self._sequences[topic, partition],
            transactional=True,
            **options,
        )
        result = self.client.try_produce(
            topic, data, partition, version=version or self.PRODUCE, transactional_id=self.name
        )
        if not result.error_code:
            self._sequences[topic, partition] += len(records)
        return ErrorCode(result.error_code)

    def send(self, topic: str, *records: Record | bytes, partition: int = 0, **options) -> Self:
        _check(*self.try_add(topic, partition))
        _check(self.try_write(topic, *records, partition=partition, **options))
        return self

    def try_add_offsets(self, group: str, version: int = 3) -> ErrorCode:
        find_coordinator(self.client, group, GROUP_KEY)
        request = AddOffsetsToTxnRequest(self.name, self.id, self.epoch, group)
        return ErrorCode(patiently(lambda: self.client.call(request, version)).error_code)

    def try_commit_offset(self, group: str, topic: str, offset: int) -> ErrorCode:
        find_coordinator(self.client, group, GROUP_KEY)
        topics = [TxnOffsetCommitRequestTopic(topic, [TxnOffsetCommitRequestPartition(0, offset)])]
        request = TxnOffsetCommitRequest(self.name, group, self.id, self.epoch, topics=topics)
        result = patiently(
            lambda: self.client.call(request, self.COMMIT_OFFSET).topics[0].partitions[0]
        )
        return ErrorCode(result.error_code)

    def send_offset(self, group: str, topic: str, offset: int) -> Self:
        _check(self.try_add_offsets(group))
        _check(self.try_commit_offset(group, topic, offset))
        return self

    def try_end(self, commit: bool, version: int | None = None) -> ErrorCode:
        request = EndTxnRequest(self.name, self.id, self.epoch, commit)
        version = self.END if version is None else version
        reply = patiently(lambda: self.client.call(request, version))
        if reply.producer_id >= 0:
            self._become(reply)
        return ErrorCode(reply.error_code)

    def commit(self) -> Self:
        """Returns once the markers are written."""
        _check(self.try_end(True))
        return self.wait_for("CompleteCommit")

    def abort(self) -> Self:
        _check(self.try_end(False))
        return self.wait_for("CompleteAbort")

    def describe(self) -> Any:
        request = DescribeTransactionsRequest([self.name])
        return patiently(lambda: self.client.call(request).transaction_states[0])

    def wait_for(self, state: str) -> Self:
        wait_until(lambda: self.describe().transaction_state == state, f"the state {state}")
        return self

    def _become(self, reply: Any) -> None:
        self.id, self.epoch = reply.producer_id, reply.producer_epoch
        self._sequences = Counter()


class Transactor2(Transactor):
    """Speaks version 2: its writes add their partitions, and each end gives it a new epoch."""

    PRODUCE, COMMIT_OFFSET, END = 12, 5, 5

    def send(self, topic: str, *records: Record | bytes, partition: int = 0, **options) -> Self:
        _check(self.try_write(topic, *records, partition=partition, **options))
        return self

    def send_offset(self, group: str, topic: str, offset: int) -> Self:
        _check(self.try_commit_offset(group, topic, offset))
        return self


def _check(code: ErrorCode) -> None:
    assert code == ErrorCode.NONE, code.name
