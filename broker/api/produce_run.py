"""Produce requests that arrived together. Their batches share one write for each partition.

A producer that outpaces the broker sends such runs, and a write costs more than the bytes in it.
"""

from collections.abc import Iterator

from msgspec import Struct

from broker.api import produce
from broker.api.context import Call, Handled
from broker.api.produce import ACKS_NONE, INLINE_INFLATE_BYTES, Result, Uncommitted
from broker.partitions.partition import Partition
from protocol.errors import KafkaError
from protocol.messages.produce import ProduceRequest, ProduceResponse, TopicProduceResponse
from protocol.records.batch import HEADER_SIZE, is_transactional
from storage.admission import Admitted, OverBudget, admit


class _Share(Struct):
    """What a run has for one partition. The lists are in step."""

    partition: Partition
    batches: list[Admitted]
    results: list[Result]
    uncommitted: list[list[Uncommitted]]


class ProduceRun:
    """A `Run`. It takes the requests that hold one sound batch, outside any transaction."""

    __slots__ = ("_allow_zstd", "_call", "_now_ms", "_shares", "_taken")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._now_ms = call.node.clock.real_ms()
        self._allow_zstd = call.version >= produce.FIRST_VERSION_WITH_ZSTD
        self._shares: dict[tuple[str, int], _Share] = {}
        self._taken: list[tuple[ProduceRequest, ProduceResponse, list[Uncommitted]]] = []

    def take(self, request: ProduceRequest) -> bool:
        topics, taken = request.topic_data, self._taken
        if len(topics) != 1 or len(partitions := topics[0].partition_data) != 1:
            return False
        name, index, records = topics[0].name, partitions[0].index, partitions[0].records
        if records is None or len(records) < HEADER_SIZE or is_transactional(records):
            return False
        if taken and request.acks != taken[0][0].acks:
            return False
        try:
            if (share := self._shares.get((name, index))) is None:
                partition = produce.writable(request, self._call, name, index)
                share = self._shares[name, index] = _Share(partition, [], [], [])
            config = share.partition.log.config
            admitted = admit(records, config, self._now_ms, self._allow_zstd, INLINE_INFLATE_BYTES)
        except (KafkaError, OverBudget):
            return False
        result = Result(index)
        uncommitted: list[Uncommitted] = []
        share.batches.append(admitted)
        share.results.append(result)
        share.uncommitted.append(uncommitted)
        response = ProduceResponse([TopicProduceResponse(name, [result])])
        taken.append((request, response, uncommitted))
        return True

    def finish(self) -> Iterator[Handled]:
        for share in self._shares.values():
            self._append(share)
        for request, response, uncommitted in self._taken:
            if uncommitted or request.acks == ACKS_NONE:
                yield produce.finish(request, self._call, response, [], uncommitted)
            else:
                yield response

    def _append(self, share: _Share) -> None:
        partition, results = share.partition, share.results
        try:
            together = partition.append_together(share.batches)
        except KafkaError as error:
            for result in results:
                produce.refuse(self._call, partition, result, error)
            return
        for at, result in enumerate(results):
            try:
                appended = together[at] if together else partition.append(share.batches[at])
                produce.report(partition, appended, result, share.uncommitted[at])
            except KafkaError as error:
                produce.refuse(self._call, partition, result, error)
