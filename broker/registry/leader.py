"""What the leader of `_schemas` does for each broker's registry, its own among them.

A write is appended only if its author has read the whole log. So no two writes are decided on the
same state, and no id is given twice, whichever brokers decide and whichever one leads.
"""

from collections.abc import Callable, Iterable
from functools import partial

from broker.metadata.topics import SCHEMAS_TOPIC
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.sync_schemas import SyncSchemasRequest, SyncSchemasResponse
from protocol.records.batch import has_valid_crc, read_header
from protocol.records.builder import build_batch
from protocol.records.record import Record
from storage.log.validation import validate

COMMIT_SECONDS = 5.0
NOOP_KEY = b'{"keytype":"NOOP","magic":0}'  # which every registry passes over
PAGE_BYTES = 256 << 10  # it is replayed in one turn of the loop


class Leader:
    def __init__(self, services: Services, holds_lease: Callable[[], bool]) -> None:
        self._services, self._holds_lease = services, holds_lease

    async def sync(self, request: SyncSchemasRequest) -> SyncSchemasResponse:
        """Raises KafkaError, after which the batch may or may not be in the log."""
        partition = self._services.partitions.lead(SCHEMAS_TOPIC, 0)
        if partition.topic_id != request.topic_id:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
        log, term = partition.log, partition.term
        partition.append_queued()
        if appended := bool(request.batch) and log.end_offset == request.offset:
            batch = bytearray(request.batch)
            validate(memoryview(batch), log.config, log.timeline.clock.real_ms())
            partition.append_own(batch)
        elif partition.followers and not self._holds_lease():
            # A leader that has been replaced lacks the newest writes, and cannot commit this.
            now_ms = self._services.clock.real_ms()
            partition.append_own(build_batch([Record(NOOP_KEY, None, now_ms)]))
        # A new leader's high watermark can be below what the last one has acknowledged.
        await partition.committed(end := log.end_offset, COMMIT_SECONDS)
        batches, next_offset = b"", end
        if request.offset < end:
            try:
                page = partial(_page, log.batches(request.offset, end), end)
                batches, next_offset = await self._services.workers.run(page)
            except (OSError, ValueError) as error:
                raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error
        if partition.term != term:
            raise partition.refusal()
        return SyncSchemasResponse(0, appended, batches, next_offset, end, log.cleaner_offset or 0)


def _page(batches: Iterable[memoryview], end: int) -> tuple[bytes, int]:
    page = bytearray()
    for batch in batches:
        if not has_valid_crc(batch):
            raise ValueError(f"the batch at offset {read_header(batch).base_offset} is damaged")
        page += batch
        if len(page) >= PAGE_BYTES:
            return bytes(page), read_header(batch).next_offset
    return bytes(page), end
