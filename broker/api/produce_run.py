"""Produce requests that arrived together. Their batches share one write for each partition.

A producer that outpaces the broker sends such runs, and a write costs more than the bytes in it.
"""

from collections.abc import Iterable
from time import monotonic

from msgspec import Struct

from broker.api import produce
from broker.api.produce import ACKS_NONE, INLINE_INFLATE_BYTES, Result, Uncommitted
from broker.replicas.partition import Partition
from broker.requests.context import Call, Handled
from protocol.errors import KafkaError
from protocol.messages.produce import ProduceRequest, ProduceResponse, TopicProduceResponse
from protocol.records.batch import HEADER_SIZE, is_transactional
from storage.log.log import Appended
from storage.log.validation import Admitted, OverBudget, admit

# A run takes no more requests after this long.
RUN_SECONDS = 0.001


class _Share(Struct, eq=False):
    """What a run has for one partition."""

    partition: Partition
    request: ProduceRequest  # the first, whose acks and timeout are those of all
    batches: list[Admitted]


def handle(requests: Iterable[ProduceRequest], call: Call) -> list[Handled]:
    """Takes the first requests, as long as each holds one sound batch outside any transaction."""
    shares: dict[tuple[str, int], _Share] = {}
    taken: list[_Share] = []  # for each request
    now_ms, ends = call.node.clock.real_ms(), call.began + RUN_SECONDS
    allow_zstd = call.version >= produce.FIRST_VERSION_WITH_ZSTD
    for request in requests:
        try:
            (topic,) = request.topic_data
            (data,) = topic.partition_data
        except ValueError:
            break
        records, key = data.records, (topic.name, data.index)
        if records is None or len(records) < HEADER_SIZE or is_transactional(records):
            break
        try:
            if (share := shares.get(key)) is None:
                # If a write that wants no reply fails, nothing may have passed it.
                if taken and ACKS_NONE in (request.acks, taken[0].request.acks):
                    break
                share = shares[key] = _Share(produce.writable(request, call, *key), request, [])
            elif (
                request.acks != share.request.acks or request.timeout_ms != share.request.timeout_ms
            ):
                break
            config = share.partition.log.config
            share.batches.append(admit(records, config, now_ms, allow_zstd, INLINE_INFLATE_BYTES))
        except (KafkaError, OverBudget):  # which the request meets again, on its own
            break
        taken.append(share)
        if monotonic() > ends:
            break
    if taken and len(shares) == 1:
        return _store(taken[0], call)
    answers = {share: iter(_store(share, call)) for share in shares.values()}
    return [next(answers[share]) for share in taken]


def _store(share: _Share, call: Call) -> list[Handled]:
    partition, log = share.partition, share.partition.log
    try:
        appended = [] if partition.volume.full else partition.append_together(share.batches)
    except KafkaError as error:
        return [_answer(share, call, error) for _ in share.batches]
    if not appended:
        return [_answer(share, call, _append(partition, each)) for each in share.batches]
    if appended[-1].next_offset > log.high_watermark or share.request.acks == ACKS_NONE:
        return [_answer(share, call, each) for each in appended]
    handled: list[Handled] = []
    index, topic, start = partition.index, partition.topic, log.start_offset
    for each in appended:
        result = Result(index, 0, each.base_offset, each.log_append_time, start)
        handled.append(ProduceResponse([TopicProduceResponse(topic, [result])]))
    return handled


def _append(partition: Partition, admitted: Admitted) -> Appended | KafkaError:
    try:
        # An earlier batch of the run may have filled the disk. What is left is the reserve.
        return produce.disk_full() if partition.volume.full else partition.append(admitted)
    except KafkaError as error:
        return error


def _answer(share: _Share, call: Call, outcome: Appended | KafkaError) -> Handled:
    """For a batch that may have been refused, or not be committed yet."""
    if share.request.acks == ACKS_NONE:
        if isinstance(outcome, KafkaError):
            raise produce.unanswerable(outcome.code)  # before any later batch is appended
        return None
    partition, result = share.partition, Result(share.partition.index)
    uncommitted: list[Uncommitted] = []
    if isinstance(outcome, KafkaError):
        produce.refuse(call, partition, result, outcome)
    else:
        produce.report(partition, outcome, result, uncommitted)
    response = ProduceResponse([TopicProduceResponse(partition.topic, [result])])
    return (
        produce.finish(share.request, call, response, [], uncommitted) if uncommitted else response
    )
