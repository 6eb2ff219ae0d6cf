"""Produce requests that arrived together. Their batches share one write for each partition.

A producer that outpaces the broker sends such runs, and a write costs more than the bytes in it.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct

from broker.api import produce
from broker.api.context import Call, Handled
from broker.api.produce import ACKS_NONE, INLINE_INFLATE_BYTES, Result, Uncommitted
from broker.partitions.partition import Partition
from protocol.errors import KafkaError
from protocol.messages.produce import ProduceRequest, ProduceResponse, TopicProduceResponse
from protocol.records.batch import HEADER_SIZE, is_transactional
from storage.admission import Admitted, OverBudget, admit
from storage.log import Appended


class _Share(Struct):
    """What a run has for one partition."""

    partition: Partition
    batches: list[Admitted]
    places: list[int]  # of their requests in the run


class ProduceRun:
    """A `Run`. It takes the requests that hold one sound batch, outside any transaction."""

    __slots__ = ("_allow_zstd", "_call", "_now_ms", "_requests", "_shares")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._now_ms = call.node.clock.real_ms()
        self._allow_zstd = call.version >= produce.FIRST_VERSION_WITH_ZSTD
        self._requests: list[ProduceRequest] = []
        self._shares: dict[tuple[str, int], _Share] = {}

    def take(self, request: ProduceRequest) -> bool:
        try:
            (topic,) = request.topic_data
            (data,) = topic.partition_data
        except ValueError:
            return False
        requests, records, key = self._requests, data.records, (topic.name, data.index)
        if records is None or len(records) < HEADER_SIZE or is_transactional(records):
            return False
        if requests and request.acks != requests[0].acks:
            return False
        try:
            if (share := self._shares.get(key)) is None:
                if requests and request.acks == ACKS_NONE:  # nothing may pass one that fails
                    return False
                partition = produce.writable(request, self._call, *key)
                share = self._shares[key] = _Share(partition, [], [])
            config = share.partition.log.config
            admitted = admit(records, config, self._now_ms, self._allow_zstd, INLINE_INFLATE_BYTES)
        except (KafkaError, OverBudget):
            return False
        share.batches.append(admitted)
        share.places.append(len(requests))
        requests.append(request)
        return True

    def finish(self) -> list[Handled]:
        handled: list[Handled] = [None] * len(self._requests)
        if self._requests[0].acks == ACKS_NONE:
            self._append_unanswered()
            return handled
        for (topic, index), share in self._shares.items():
            log = share.partition.log
            for place, outcome in zip(share.places, _append(share), strict=True):
                if isinstance(outcome, Appended) and outcome.next_offset <= log.high_watermark:
                    offset, time = outcome.base_offset, outcome.log_append_time
                    result = Result(index, 0, offset, time, log.start_offset)
                    handled[place] = ProduceResponse([TopicProduceResponse(topic, [result])])
                else:
                    handled[place] = self._unsettled(self._requests[place], share, outcome)
        return handled

    def _append_unanswered(self) -> None:
        for outcome in chain.from_iterable(map(_append, self._shares.values())):
            if isinstance(outcome, KafkaError):
                raise produce.unanswerable(outcome.code)

    def _unsettled(
        self, request: ProduceRequest, share: _Share, outcome: Appended | KafkaError
    ) -> Handled:
        """For a batch that was refused, or is not committed yet."""
        partition, result = share.partition, Result(share.partition.index)
        uncommitted: list[Uncommitted] = []
        if isinstance(outcome, KafkaError):
            produce.refuse(self._call, partition, result, outcome)
        else:
            produce.report(partition, outcome, result, uncommitted)
        response = ProduceResponse([TopicProduceResponse(partition.topic, [result])])
        return produce.finish(request, self._call, response, [], uncommitted)


def _append(share: _Share) -> Iterable[Appended | KafkaError]:
    partition, batches = share.partition, share.batches
    try:
        together = [] if partition.volume.full else partition.append_together(batches)
    except KafkaError as error:
        return [error] * len(batches)
    return together or _append_each(partition, batches)


def _append_each(partition: Partition, batches: list[Admitted]) -> Iterator[Appended | KafkaError]:
    for admitted in batches:
        try:
            # An earlier batch of the run may have filled the disk. What is left is the reserve.
            yield produce.disk_full() if partition.volume.full else partition.append(admitted)
        except KafkaError as error:
            yield error
