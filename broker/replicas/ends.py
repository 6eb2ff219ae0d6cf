"""What a leader knows of its readers' lag: the log's end, and the times of unread records."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby, islice

from msgspec import Struct

from broker.replicas.manager import Partitions
from broker.runtime.turns import in_turns
from broker.runtime.workers import Workers
from protocol.errors import KafkaError
from protocol.records.batch import NO_TIMESTAMP
from protocol.topic_partition import TopicPartition
from storage.log.log import Log
from storage.segment.seek import position_of, slot_of
from storage.segment.segment import Segment

NOTHING_UNREAD = -2  # in place of a timestamp
MOST_SKIPPED_BATCHES = 1000  # markers and emptied batches, in the search for a record

Wanted = Mapping[TopicPartition, Collection[int]]


class End(Struct):
    start_offset: int
    high_watermark: int
    # By a reader's offset: that of the batch that it reads next. It is negative if there is none.
    timestamps: dict[int, int]


class Ends:
    def __init__(self, partitions: Partitions, workers: Workers) -> None:
        self._partitions, self._workers = partitions, workers

    async def find(self, wanted: Wanted) -> dict[TopicPartition, End]:
        """Leaves out what is led elsewhere: a follower's high watermark can be out of date."""
        found = {}
        async for place, offsets in in_turns(wanted.items()):
            partition = self._partitions.get(*place)
            if partition is None or not partition.leading or partition.high_watermark_lags:
                continue
            log = partition.log
            end = found[place] = End(log.start_offset, log.high_watermark, {})
            # Damage is for the scrub and for real readers to report. The times stay unknown.
            with suppress(OSError, KafkaError):
                await self._add_timestamps(log, sorted(offsets), end)
        return found

    async def _add_timestamps(self, log: Log, offsets: list[int], end: End) -> None:
        bound, start = end.high_watermark, log.start_offset
        # The offsets of one segment share a snapshot, and a visit to a thread.
        for _, some in groupby(offsets, lambda each: slot_of(log.segments, max(each, start))):
            waiting = list(some)
            offset = max(waiting[0], start)
            while waiting and offset < bound and (segment := _next_segment(log, offset)):
                search = partial(_timestamps, segment, waiting, offset, bound)
                times = await self._workers.run(search)
                end.timestamps.update(zip(waiting, times, strict=False))
                waiting, offset = waiting[len(times) :], segment.next_offset
            end.timestamps.update(dict.fromkeys(waiting, NOTHING_UNREAD))


def _next_segment(log: Log, offset: int) -> Segment | None:
    later = islice(log.segments, slot_of(log.segments, offset), None)
    return next((each.snapshot() for each in later if each.next_offset > offset), None)


def _timestamps(segment: Segment, offsets: Sequence[int], start: int, bound: int) -> list[int]:
    """One for each of the rising offsets, until the segment has no more records below `bound`."""
    times, last_offset, timestamp = [], -1, NO_TIMESTAMP
    for offset in offsets:
        if offset > last_offset:
            found = next(_batches(segment, max(offset, start), bound), None)
            if found is None:
                break
            last_offset, timestamp = found
        times.append(timestamp)
    return times


def _batches(segment: Segment, offset: int, bound: int) -> Iterator[tuple[int, int]]:
    """The last offset and the timestamp of each batch that has records for a reader."""
    if segment.is_tiered:  # a scrape must not wait for the bucket
        yield from segment.timestamps_from(offset)
        return
    headers = segment.headers(position_of(segment, offset), segment.size)
    for skipped, (_, header) in enumerate(headers):
        if header.base_offset >= bound:
            return
        if header.record_count and not header.is_control:
            yield header.last_offset, max(header.max_timestamp, NO_TIMESTAMP)
        elif skipped >= MOST_SKIPPED_BATCHES:
            yield header.last_offset, NO_TIMESTAMP
