"""Reading this broker's own replica of a partition, a bounded page at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from broker.admin import views
from broker.admin.exchange import API, Refusal, arguments, check_partition, part, reply, topic_of
from broker.admin.records.reader import size_of
from broker.replicas.manager import Partitions
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import BatchHeader, has_valid_crc, read_header
from protocol.records.record import read_records
from storage.segment.reading import aborted_between, read_batches
from storage.segment.segment import Segment

routes = web.RouteTableDef()

MAX_RECORDS = 10_000
PAGE_BYTES = 4 << 20  # of records returned, and of batches read; the last one may go beyond it


class Question(Struct, forbid_unknown_fields=True):
    offset: int = 0  # below 0: counted from the end
    limit: Annotated[int, Meta(ge=1, le=MAX_RECORDS)] = 100
    committed: bool = True  # as with isolation.level=read_committed
    clip: Annotated[int, Meta(ge=0)] | None = None  # the most bytes of any key, value or header


@routes.get(f"{API}/topics/{{topic}}/partitions/{{partition:[0-9]{{1,10}}}}/records")
async def records(request: web.Request) -> web.Response:
    topic, asked = topic_of(request), await arguments(request, Question)
    index = int(request.match_info["partition"])
    check_partition(topic, index)
    if not (partition := part(request, Partitions).get(topic.name, index)):
        holders = ", ".join(map(str, topic.partitions[index].replicas))
        message = f"{topic.name}-{index} has no replica here. Its brokers are: {holders}."
        raise Refusal(message, 409, "NOT_LEADER_OR_FOLLOWER")
    log = partition.log
    start, end = log.start_offset, log.last_stable_offset if asked.committed else log.high_watermark
    first = max(min(asked.offset if asked.offset >= 0 else end + asked.offset, end), start)
    try:
        page, next_offset = await part(request, Workers).read(
            partial(_read, log.snapshot(first), first, end, asked), tiered=log.has_tiered
        )
    except (OSError, ValueError) as error:
        message = f"Cannot read {partition.name} from offset {first}: {error}"
        raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, message) from error
    return reply(
        {"records": page, "next_offset": next_offset, "start_offset": start, "end_offset": end}
    )


def _read(
    segments: Sequence[Segment], first: int, end: int, asked: Question
) -> tuple[list[views.View], int]:
    """The records, and where to go on."""
    page: list[views.View] = []
    read = returned = 0
    for batch in read_batches(segments, first, end):
        header = read_header(batch)
        if read >= PAGE_BYTES:
            return page, header.base_offset
        read += len(batch)
        if not has_valid_crc(batch):
            raise ValueError(f"the batch at offset {header.base_offset} has a wrong CRC")
        if header.is_control or (asked.committed and _is_aborted(segments, header)):
            continue
        for record in read_records(batch):
            if len(page) == asked.limit or returned >= PAGE_BYTES:
                return page, record.offset
            if record.offset >= first:
                page.append(views.record(record, asked.clip))
                returned += size_of(record, asked.clip)
    return page, end


def _is_aborted(segments: Sequence[Segment], header: BatchHeader) -> bool:
    return header.is_transactional and any(
        each.producer_id == header.producer_id
        for each in aborted_between(segments, header.base_offset, header.base_offset + 1)
    )
