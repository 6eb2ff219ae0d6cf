"""TxnOffsetCommit: stores offsets that count only if the producer's transaction commits."""

from broker.coordinators.groups import commits
from broker.coordinators.groups.membership import check_group_id
from broker.coordinators.groups.offset_checks import PartitionChecks
from broker.coordinators.runtime.machine import Producer
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.txn_offset_commit import (
    TxnOffsetCommitRequest,
    TxnOffsetCommitRequestPartition,
    TxnOffsetCommitResponse,
    TxnOffsetCommitResponsePartition,
    TxnOffsetCommitResponseTopic,
)

Checks = PartitionChecks[TxnOffsetCommitRequestPartition, TxnOffsetCommitResponsePartition]

KNOWS_ABORTABLE_SINCE = 4
ADDS_PARTITION_SINCE = 5


async def handle(request: TxnOffsetCommitRequest, call: Call) -> TxnOffsetCommitResponse:
    checks: Checks = PartitionChecks(TxnOffsetCommitResponsePartition)
    try:
        call.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, request.transactional_id)
        call.require(Operation.READ, Resource.GROUP, request.group_id)
    except KafkaError as error:
        async for topic in in_turns(request.topics):
            checks.refuse(topic.name, topic.partitions, error.code)
    else:
        async for topic in in_turns(request.topics):
            allowed = call.allows(Operation.READ, Resource.TOPIC, topic.name)
            checks.check(topic.name, topic.partitions, call.parts.metadata.image, allowed=allowed)
    if checks.passed:
        try:
            checks.answer(await _commit(request, checks.passed, call))
        except KafkaError as error:
            checks.answer(_known_code(error.code, call.version))
    return TxnOffsetCommitResponse(
        topics=[TxnOffsetCommitResponseTopic(*entry) for entry in checks.answers.items()]
    )


async def _commit(
    request: TxnOffsetCommitRequest, positions: commits.Positions, call: Call
) -> commits.Codes:
    check_group_id(request.group_id)
    parts, producer = call.parts, Producer(request.producer_id, request.producer_epoch)
    shard = await parts.groups.shard_for(request.group_id)
    name, add = request.transactional_id, call.version >= ADDS_PARTITION_SINCE
    if await parts.transactions.before_write(name, producer, [shard.partition], add):
        raise KafkaError(ErrorCode.TRANSACTION_ABORTABLE)
    return await parts.groups.run_on(
        shard, lambda step: commits.commit_in_transaction(step, request, positions)
    )


def _known_code(code: ErrorCode, version: int) -> ErrorCode:
    if code == ErrorCode.PRODUCER_FENCED:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    if code == ErrorCode.TRANSACTION_ABORTABLE and version < KNOWS_ABORTABLE_SINCE:
        return ErrorCode.INVALID_TXN_STATE
    if code == ErrorCode.NOT_LEADER_OR_FOLLOWER:
        return ErrorCode.NOT_COORDINATOR
    if code == ErrorCode.CONCURRENT_TRANSACTIONS:  # which producers do not retry here
        return ErrorCode.COORDINATOR_NOT_AVAILABLE
    return code
