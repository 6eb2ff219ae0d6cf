"""Searching a whole topic, and writing to it, through any broker."""

from typing import TYPE_CHECKING, Annotated, Literal

from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType

from broker.admin import views
from broker.admin.exchange import (
    API,
    Keyed,
    Natural,
    Refusal,
    arguments,
    check_partition,
    part,
    reply,
    text_or_bytes,
    topic_of,
)
from broker.admin.records import cursor, writing
from broker.admin.records.criteria import Criteria
from broker.admin.records.fetching import Fetcher
from broker.admin.records.reader import Plan
from broker.admin.records.search import Search
from broker.registry.switch import Schemas
from broker.requests.any_broker import AnyBroker
from broker.runtime.workers import Workers
from protocol.errors import KafkaError
from protocol.records.record import Record
from storage.clock import Clock

if TYPE_CHECKING:
    from broker.registry.decoding import Decoder

routes = web.RouteTableDef()

MAX_RECORDS = 10_000


class Question(Keyed):
    contains: str = ""
    ignore_case: bool = False
    header: str | None = None
    since: Natural | None = None
    until: Natural | None = None
    partition: int | None = None
    offset: Natural | None = None
    order: Literal["oldest", "newest"] = "oldest"
    cursor: str | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_RECORDS)] = 100
    committed: bool = True
    clip: Natural | None = None
    decode: bool = False


class NewHeader(Struct, forbid_unknown_fields=True):
    name: str
    value: str | None = None
    value_base64: bytes | None = None


class NewRecord(Keyed):
    value: str | UnsetType | None = UNSET
    value_base64: bytes | UnsetType | None = UNSET
    headers: tuple[NewHeader, ...] = ()
    partition: int | None = None
    timestamp: Natural | None = None


class Writing(Struct, forbid_unknown_fields=True):
    records: Annotated[list[NewRecord], Meta(min_length=1, max_length=MAX_RECORDS)]


@routes.get(f"{API}/topics/{{topic}}/records")
async def search(request: web.Request) -> web.Response:
    topic, asked = topic_of(request), await arguments(request, Question)
    check_partition(topic, asked.partition)
    backwards, workers = asked.order == "newest", part(request, Workers)
    places = cursor.decode(topic, asked.cursor) if asked.cursor else {}
    if asked.offset is not None:
        if asked.partition is None:
            raise Refusal("An offset needs a partition.")
        places.setdefault(asked.partition, asked.offset + backwards)
    decoder = part(request, Schemas).decoder() if asked.decode else None
    criteria = Criteria(
        key=asked.key_bytes(),
        contains=asked.contains,
        ignore_case=asked.ignore_case,
        header=asked.header,
        since=asked.since,
        until=asked.until,
        decoder=decoder if asked.contains or asked.key_bytes() else None,
    )
    fetcher = Fetcher(part(request, AnyBroker), workers, topic, asked.committed)
    found = Search(Plan(fetcher, workers, criteria, asked.limit, backwards))
    indexes = range(len(topic.partitions)) if asked.partition is None else [asked.partition]
    await found.run(indexes, places)
    if len(found.failures) == len(indexes) and not found.page:
        raise found.failures[indexes[0]]
    if decoder:
        await decoder.prepare(each for _, each in found.page)
    records = await workers.run(lambda: [_view(*each, asked.clip, decoder) for each in found.page])
    reached = cursor.encode(topic, found.reached)
    return reply(
        {
            "records": records,
            "next": reached if found.offsets_left else None,
            "start_cursor": cursor.encode(topic, found.began),
            "end_cursor": reached,
            "offsets_read": found.offsets_read,
            "offsets_left": found.offsets_left,
            "unavailable": [
                {"partition": index, **Refusal.of(error).body}
                for index, error in sorted(found.failures.items())
            ],
        }
    )


@routes.post(f"{API}/topics/{{topic}}/records")
async def write(request: web.Request) -> web.Response:
    topic, asked = topic_of(request), await arguments(request, Writing)
    now_ms, workers = part(request, Clock).real_ms(), part(request, Workers)
    for each in asked.records:
        check_partition(topic, each.partition)
    placed = await workers.run(lambda: [(e.partition, _record(e, now_ms)) for e in asked.records])
    written = await writing.write(part(request, AnyBroker), workers, topic, placed)
    results = [
        {"partition": index, "offset": offset if isinstance(offset, int) else None}
        for index, offset in written
    ]
    for _, outcome in written:
        if isinstance(outcome, KafkaError):
            refusal = Refusal.of(outcome)
            return reply({**refusal.body, "records": results}, refusal.status)
    return reply({"records": results})


def _view(index: int, record: Record, clip: int | None, decoder: "Decoder | None") -> views.View:
    view = {"partition": index, **views.record(record, clip)}
    if decoder:
        view["key_decoded"] = decoder.decode(record.key, clip)
        view["value_decoded"] = decoder.decode(record.value, clip)
    return view


def _record(new: NewRecord, now_ms: int) -> Record:
    if new.value is UNSET and new.value_base64 is UNSET:  # a slip must not delete a key
        raise Refusal("Give each record a value or value_base64. A tombstone's value is null.")
    text = None if new.value is UNSET else new.value
    value = text_or_bytes("value", text, None if new.value_base64 is UNSET else new.value_base64)
    headers = [(h.name, text_or_bytes("value", h.value, h.value_base64)) for h in new.headers]
    timestamp = now_ms if new.timestamp is None else new.timestamp
    return Record(new.key_bytes(), value, timestamp, headers=headers)
