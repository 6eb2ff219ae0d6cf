"""Writes a dead letter for each record that a group has given up."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from broker.config.topic_keys import TOPIC_KEYS
from broker.coordinators.share.in_flight import Span
from broker.coordinators.share.leaders import Leaders
from broker.metadata.controller import NewTopic
from broker.metadata.topics import Topic
from broker.replicas.partition import Partition
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.records.batch import iter_batches, read_header
from protocol.records.builder import build_batch
from protocol.records.compression import Buffer, Codec
from protocol.records.record import Header, Record, read_records
from protocol.uuids import uuid_to_text

HEADER_PREFIX = "__dlq.errors."
ENABLE = "errors.deadletterqueue.group.enable"
# Kafka's words, which programs may look for.
REJECTED = "Offset rejected by client."
EXHAUSTED = "Offset delivery count exceeded the threshold."

log = RateLimitedLog()


class DeadLetters:
    def __init__(self, services: Services, leaders: Leaders) -> None:
        self._services = services
        self._leaders = leaders

    async def write(
        self, group_id: str, source: Partition, spans: Sequence[Span], reach: Callable[[int], None]
    ) -> None:
        """For the first of the spans, at least in part. After each write, `reach` gets the offset
        below which they are dealt with, so that a later failure repeats no letter.
        """
        services, image = self._services, self._services.metadata.image
        config, end = image.group_config(group_id), spans[-1].end
        if name := config["errors.deadletterqueue.topic.name"]:
            topic = await self._topic(name)
            batches = await self._leaders.read(source, spans[0].first)
            end, given_up = await services.workers.run_serially(partial(_select, batches, spans))
            copy = config["errors.deadletterqueue.copy.record.enable"]
            max_bytes = image.config.log_config(topic.config).max_message_bytes
            letter = partial(_letter, group_id, source, services.clock.real_ms())
            append = partial(self._leaders.append, topic, source.index % len(topic.partitions))

            def build() -> list[bytearray]:
                return list(fitting_batches([letter(*each, copy) for each in given_up], max_bytes))

            written = 0
            for batch in await services.workers.run_serially(build):
                written += (count := read_header(batch).record_count)
                record, span = given_up[written - 1]
                try:
                    await append(batch)
                except KafkaError as error:
                    if error.code != ErrorCode.MESSAGE_TOO_LARGE or count > 1 or not copy:
                        raise
                    # It would never fit, and every later letter would wait behind it.
                    await append(build_batch([letter(record, span, False)]))
                    log.warning("dead letter without its copy", group=group_id, cause=str(error))
                reach(record.offset + 1)
        reach(end)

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
    group_id: str, source: Partition, now_ms: int, record: Record, span: Span, copy: bool
) -> Record:
    facts = {
        "topic": source.topic,
        "partition": source.index,
        "offset": record.offset,
        "group": group_id,
        "delivery.count": span.deliveries,
        "message": REJECTED if span.rejected else EXHAUSTED,
    }
    if not copy:  # the name may come to mean another topic
        facts["topic.id"] = uuid_to_text(source.topic_id)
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
