"""What the leader of `_schemas` does for each broker's registry, its own among them.

A write is appended only if its author has read the whole log. So no two writes are decided on the
same state, and no id is given twice, whichever brokers decide and whichever one leads.
"""

from collections.abc import Iterable
from functools import partial

from broker.metadata.topics import SCHEMAS_TOPIC
from broker.replicas.manager import Partitions
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.sync_schemas import SyncSchemasRequest, SyncSchemasResponse
from protocol.records.batch import has_valid_crc, read_header
from storage.log.validation import validate

COMMIT_SECONDS = 5.0
PAGE_BYTES = 256 << 10  # it is replayed in one turn of the loop


async def sync(
    request: SyncSchemasRequest, partitions: Partitions, workers: Workers
) -> SyncSchemasResponse:
    """Raises KafkaError, after which the batch may or may not be in the log."""
    partition = partitions.lead(SCHEMAS_TOPIC, 0)
    if partition.topic_id != request.topic_id:
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
    log, term = partition.log, partition.term
    partition.append_queued()
    if appended := bool(request.batch) and log.end_offset == request.offset:
        batch = bytearray(request.batch)
        validate(memoryview(batch), log.config, log.timeline.clock.real_ms())
        partition.append_own(batch)
    # A new leader's high watermark can be below what the last one has acknowledged.
    await partition.committed(end := log.end_offset, COMMIT_SECONDS)
    batches, next_offset = b"", end
    if request.offset < end:
        try:
            page = partial(_page, log.batches(request.offset, end), end)
            batches, next_offset = await workers.run(page)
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
