"""Writes a dead letter for each record that a group has given up."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from broker.config.topic_keys import TOPIC_KEYS
from broker.coordinators.share.in_flight import Span
from broker.coordinators.share.leaders import Leaders
from broker.metadata.controller import NewTopic
from broker.metadata.topics import Topic
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import iter_batches, read_header
from protocol.records.builder import build_batch
from protocol.records.compression import Buffer, Codec
from protocol.records.record import Header, Record, read_records

HEADER_PREFIX = "__dlq.errors."
ENABLE = "errors.deadletterqueue.group.enable"
# Kafka's words, which programs may look for.
REJECTED = "Offset rejected by client."
EXHAUSTED = "Offset delivery count exceeded the threshold."


class DeadLetters:
    def __init__(self, services: Services, leaders: Leaders) -> None:
        self._services = services
        self._leaders = leaders

    async def write(
        self, group_id: str, source: Partition, spans: Sequence[Span]
    ) -> list[tuple[int, int]]:
        """For the first of the spans, at least in part. Returns the ranges that are dealt with."""
        services, spans = self._services, [replace(span) for span in spans]
        config, end = services.metadata.image.group_config(group_id), spans[-1].end
        if name := config["errors.deadletterqueue.topic.name"]:
            topic = await self._topic(name)
            batches = await self._leaders.read(source, spans[0].first)
            end, given_up = await services.workers.run_serially(partial(_select, batches, spans))
            copy, now_ms = (
                config["errors.deadletterqueue.copy.record.enable"],
                services.clock.real_ms(),
            )
            max_bytes = services.metadata.image.config.log_config(topic.config).max_message_bytes

            def build() -> list[bytearray]:
                letters = [_letter(group_id, source, *each, copy, now_ms) for each in given_up]
                return list(fitting_batches(letters, max_bytes))

            for batch in await services.workers.run_serially(build):
                await self._leaders.append(topic, source.index % len(topic.partitions), batch)
        return [(span.first, min(span.end, end)) for span in spans if span.first < end]

    async def _topic(self, name: str) -> Topic:
        image = self._services.metadata.image
        settings, topic = image.config.settings, image.topics.get(name)
        if not name.startswith(prefix := settings.errors_deadletterqueue_topic_name_prefix):
            problem = f"must start with {prefix}"
        elif topic is None:
            if settings.errors_deadletterqueue_auto_create_topics_enable:
                new = NewTopic(name, config={ENABLE: "true"})
                return await self._services.controller.create_topic(new)
            problem = "does not exist"
        elif TOPIC_KEYS[ENABLE].kind.parse(topic.config.get(ENABLE, "false")):
            return topic
        else:
            problem = f"needs {ENABLE}=true"
        raise KafkaError(ErrorCode.INVALID_CONFIG, f"The dead-letter topic {name} {problem}.")


def _select(batches: Buffer, spans: Sequence[Span]) -> tuple[int, list[tuple[Record, Span]]]:
    """The offset that the batches reach, and the records in them that the spans hold."""
    span_of = {offset: span for span in spans for offset in range(span.first, span.end)}
    end, found = spans[-1].end, []
    for batch in iter_batches(batches):
        header = read_header(batch)
        end = header.next_offset
        if any(offset in span_of for offset in range(header.base_offset, end)):
            try:
                records = [each for each in read_records(batch) if each.offset in span_of]
            except ValueError as error:
                raise KafkaError(ErrorCode.CORRUPT_MESSAGE, str(error)) from error
            found += [(record, span_of[record.offset]) for record in records]
    return end, found


def _letter(
    group_id: str, source: Partition, record: Record, span: Span, copy: bool, now_ms: int
) -> Record:
    facts = {
        "topic": source.topic,
        "partition": source.index,
        "offset": record.offset,
        "group": group_id,
        "delivery.count": span.deliveries,
        "message": REJECTED if span.rejected else EXHAUSTED,
    }
    headers = [(HEADER_PREFIX + name, str(fact).encode()) for name, fact in facts.items()]
    if not copy:
        return Record(None, None, now_ms, headers=headers)
    return Record(record.key, record.value, now_ms, headers=[*own_headers(record), *headers])


def own_headers(record: Record) -> list[Header]:
    return [each for each in record.headers if not each[0].startswith(HEADER_PREFIX)]


def facts_of(letter: Record) -> dict[str, str]:
    return {
        name.removeprefix(HEADER_PREFIX): (value or b"").decode(errors="replace")
        for name, value in letter.headers
        if name.startswith(HEADER_PREFIX)
    }


def fitting_batches(records: Sequence[Record], max_bytes: int) -> Iterator[bytearray]:
    """Only a batch of one record can be too large, and then it has been compressed."""
    if not records:
        return
    if len(batch := build_batch(records)) <= max_bytes:
        yield batch
    elif half := len(records) // 2:
        yield from fitting_batches(records[:half], max_bytes)
        yield from fitting_batches(records[half:], max_bytes)
    else:
        yield build_batch(records, codec=Codec.GZIP)
