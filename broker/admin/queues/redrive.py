"""Sends a group's dead letters back to the partitions that their records came from."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial

from msgspec import Struct

from broker.admin.queues.positions import advanced, unsent_ranges
from broker.admin.records.fetching import Batch, Fetcher
from broker.coordinators.share.coordinator import ShareCoordinator
from broker.coordinators.share.dead_letters import facts_of, fitting_batches, own_headers
from broker.metadata.image import Image
from broker.metadata.reports import label
from broker.metadata.topics import Topic
from broker.requests.any_broker import AnyBroker
from protocol.records.batch import INT64_MAX
from protocol.records.record import Record, read_records
from protocol.topic_partition import TopicPartition
from protocol.uuids import uuid_to_text

READ_BYTES = 256 << 10


class Report(Struct):
    sent: int = 0
    skipped: int = 0  # letters whose record or partition is gone


class Redrive:
    """It notes how far it has come after each write, so a failure repeats at most that one."""

    def __init__(
        self, brokers: AnyBroker, shares: ShareCoordinator, group_id: str, topics: Collection[str]
    ) -> None:
        """Letters go only to `topics`, since whoever can write one can name any topic in it."""
        self._brokers, self._shares, self._services = brokers, shares, shares.services
        self._group_id, self._topics = group_id, topics
        self._originals: dict[tuple[bytes, int, int], Record] = {}  # of the last read
        self._report = Report()

    async def run(self, letters: Topic, limit: int | None) -> Report:
        """Up to where the letters ended at first, however soon they fail again."""
        report, image = self._report, self._services.metadata.image
        ranges = await unsent_ranges(self._brokers, image, self._group_id, letters)
        for index, unsent in enumerate(ranges):
            offset = unsent.start
            while offset < unsent.stop and report.sent != limit:
                found, reached = await self._read(letters, index, offset)
                ours = [
                    each
                    for each in found
                    if each.offset < unsent.stop and facts_of(each).get("group") == self._group_id
                ]
                offset = min(reached or unsent.stop, unsent.stop)
                if limit is not None and len(ours) > (room := limit - report.sent):
                    ours, offset = ours[:room], ours[room].offset
                await self._send(ours)
                await self._services.metadata.change(
                    partial(advanced, self._group_id, label(letters.id, index), offset)
                )
        return report

    async def _read(self, topic: Topic, index: int, offset: int) -> tuple[list[Record], int | None]:
        def records_from(batches: list[Batch]) -> list[Record]:
            records = (record for batch, _ in batches for record in read_records(batch))
            return [record for record in records if record.offset >= offset]

        workers = self._services.workers
        fetched = await Fetcher(self._brokers, workers, topic, False).fetch(
            index, offset, READ_BYTES
        )
        return await workers.run_serially(
            partial(records_from, fetched.batches)
        ), fetched.next_offset

    async def _send(self, letters: list[Record]) -> None:
        image, now_ms = self._services.metadata.image, self._services.clock.real_ms()
        records = defaultdict[TopicPartition, list[Record]](list)
        for letter in letters:
            if found := await self._record_of(letter, image):
                place, record = found
                records[place].append(
                    Record(record.key, record.value, now_ms, 0, own_headers(record))
                )
            else:
                self._report.skipped += 1
        for (name, index), some in records.items():
            topic = image.topics[name]
            batches = fitting_batches(some, image.config.log_config(topic.config).max_message_bytes)
            for batch in await self._services.workers.run_serially(
                partial(list[bytearray], batches)
            ):
                await self._shares.leaders.append(topic, index, batch)
            self._report.sent += len(some)

    async def _record_of(
        self, letter: Record, image: Image
    ) -> tuple[TopicPartition, Record] | None:
        facts = facts_of(letter)
        try:
            place, offset = (
                TopicPartition(facts["topic"], int(facts["partition"])),
                int(facts["offset"]),
            )
        except (KeyError, ValueError):
            return None
        if place.topic not in self._topics or image.partition_state(*place) is None:
            return None
        if letter.key is not None or letter.value is not None:
            return place, letter
        topic = image.topics[place.topic]
        if facts.get("topic.id") not in (None, uuid_to_text(topic.id)):  # Kafka's letters have none
            return None
        key = topic.id, place.partition, offset
        if key not in self._originals and 0 <= offset <= INT64_MAX:
            found, _ = await self._read(topic, place.partition, offset)
            self._originals = {(topic.id, place.partition, each.offset): each for each in found}
        return (place, self._originals[key]) if key in self._originals else None
