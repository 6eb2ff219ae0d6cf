"""Produce requests for one partition that arrived together. Their batches share one write.

A producer that outpaces the broker sends such runs, and a write costs more than the bytes in it.
"""

from collections.abc import Iterable
from time import monotonic

from broker.api import produce
from broker.api.context import Call, Handled
from broker.api.produce import ACKS_NONE, INLINE_INFLATE_BYTES, Result, Uncommitted
from broker.partitions.partition import Partition
from protocol.errors import KafkaError
from protocol.messages.produce import ProduceRequest, ProduceResponse, TopicProduceResponse
from protocol.records.batch import HEADER_SIZE, is_transactional
from storage.admission import Admitted, OverBudget, admit
from storage.log import Appended

# A run admits no more batches after this long.
RUN_SECONDS = 0.001


def handle(requests: Iterable[ProduceRequest], call: Call) -> list[Handled]:
    """Takes the first requests, as long as each holds one sound batch outside any transaction."""
    first, offered = _alike(requests)
    if first is None or len(offered) < 2:
        return []
    topic, batches = first.topic_data[0], []
    try:
        partition = produce.writable(first, call, topic.name, topic.partition_data[0].index)
        config, now_ms = partition.log.config, call.node.clock.real_ms()
        allow_zstd, ends = call.version >= produce.FIRST_VERSION_WITH_ZSTD, call.began + RUN_SECONDS
        for records in offered:
            batches.append(admit(records, config, now_ms, allow_zstd, INLINE_INFLATE_BYTES))
            if monotonic() > ends:
                break
    except (KafkaError, OverBudget):  # which that request meets again, on its own
        if not batches:
            return []
    try:
        appended = partition.append_together(batches)
    except KafkaError as error:
        return [_answer(first, call, partition, error) for _ in batches]
    log = partition.log
    if not appended or appended[-1].next_offset > log.high_watermark or first.acks == ACKS_NONE:
        outcomes = appended or (_append(partition, each) for each in batches)
        return [_answer(first, call, partition, outcome) for outcome in outcomes]
    handled: list[Handled] = []
    for each in appended:
        result = Result(
            partition.index, 0, each.base_offset, each.log_append_time, log.start_offset
        )
        handled.append(ProduceResponse([TopicProduceResponse(topic.name, [result])]))
    return handled


def _alike(requests: Iterable[ProduceRequest]) -> tuple[ProduceRequest | None, list[memoryview]]:
    """The first request, and the records of all that ask the same for them as it does."""
    first, first_terms, offered = None, None, []
    for request in requests:
        try:
            (topic,) = request.topic_data
            (data,) = topic.partition_data
        except ValueError:
            break
        records, terms = data.records, (topic.name, data.index, request.acks, request.timeout_ms)
        if first is None:
            first, first_terms = request, terms
        elif terms != first_terms:
            break
        if records is None or len(records) < HEADER_SIZE or is_transactional(records):
            break
        offered.append(records)
    return first, offered


def _append(partition: Partition, admitted: Admitted) -> Appended | KafkaError:
    try:
        # An earlier batch of the run may have filled the disk. What is left is the reserve.
        return produce.disk_full() if partition.volume.full else partition.append(admitted)
    except KafkaError as error:
        return error


def _answer(
    request: ProduceRequest, call: Call, partition: Partition, outcome: Appended | KafkaError
) -> Handled:
    """For a batch that may have been refused, or not be committed yet."""
    if request.acks == ACKS_NONE:
        if isinstance(outcome, KafkaError):
            raise produce.unanswerable(outcome.code)  # before any later batch is appended
        return None
    result = Result(partition.index)
    uncommitted: list[Uncommitted] = []
    if isinstance(outcome, KafkaError):
        produce.refuse(call, partition, result, outcome)
    else:
        produce.report(partition, outcome, result, uncommitted)
    response = ProduceResponse([TopicProduceResponse(partition.topic, [result])])
    return produce.finish(request, call, response, [], uncommitted)
