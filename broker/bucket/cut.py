"""The logs and the metadata as they are at one instant, held so that a thread can send them."""

import asyncio
from collections.abc import Callable, Container, Iterable

from msgspec.structs import replace

from broker.metadata.bucket import LINEAGE, PURGES
from broker.metadata.copies import COPIES, PASSING_TABLES
from broker.metadata.image import Image
from broker.replicas.partition import Partition
from protocol.errors import KafkaError
from storage.log.checksummed import format_checksummed
from storage.log.log import Log
from storage.log.snapshots import capture_snapshot
from storage.remote.copier import Source
from storage.remote.history import History
from storage.remote.points import LogEnd

COMMIT_SECONDS = 10
UNSAVED_TABLES = PASSING_TABLES | {COPIES.name, LINEAGE.name, PURGES.name}


class Cut:
    def __init__(self, history: History, leaving: set[bytes], begins_chain: bool) -> None:
        self.leaving, self.begins_chain = leaving, begins_chain
        self.taken: dict[Partition, Source] = {}
        self.problem: str | None = None  # why it cannot be restored
        self._history = history
        self._terms: dict[Partition, int] = {}  # of those that lead
        self._snapshots: dict[bytes, Callable[[], bytes]] = {}  # by log id, yet to be formatted

    def take(self, partitions: Iterable[Partition]) -> None:
        """A leader's log is taken to its end, because only there is its producers' state known."""
        for partition in partitions:
            if partition.online and not partition.cutting:
                log, topic = partition.log, partition.topic
                segments = self._history.copier.segments_of(log.segments)
                if partition.leading:
                    self._terms[partition] = partition.term
                    source = Source(log.id, topic, self._end_of(log), log.end_offset, segments)
                else:
                    source = Source(log.id, topic, None, log.high_watermark, segments, follows=True)
                self.taken[partition] = source

    def sources(self, erased_topic_ids: Container[bytes]) -> list[Source]:
        """On a thread."""
        sources = []
        for partition, source in self.taken.items():
            if (end := source.end) and source.id in self._snapshots:
                end = replace(end, producers=self._snapshots[source.id]())
            is_erased = partition.topic_id in erased_topic_ids
            sources.append(source._replace(end=end, is_erased=is_erased))
        return sources

    def check_covers(self, image: Image) -> None:
        """Notes a partition that no broker's cut will have."""
        led = {(each.topic_id, each.index) for each in self._terms}
        node_id = image.config.settings.node_id
        for topic in image.topics.values():
            for index, state in enumerate(topic.partitions):
                is_elsewhere = state.leader != node_id and state.leader in image.brokers
                if not (is_elsewhere or (topic.id, index) in led):
                    self.problem = f"{topic.name}-{index} is offline"

    async def committed(self) -> None:
        """Waits for that. What is not committed in time is left out, and noted."""
        deadline = asyncio.get_running_loop().time() + COMMIT_SECONDS
        for partition, term in self._terms.items():
            source = self.taken[partition]
            try:
                async with asyncio.timeout_at(deadline):
                    await partition.committed(source.bound)
                if partition.term != term:
                    raise partition.refusal()
            except (KafkaError, TimeoutError):
                self.problem = f"the last records of {partition.name} are not committed"
                bound = partition.log.high_watermark if partition.term == term else 0
                self.taken[partition] = source._replace(end=None, bound=bound)

    def _end_of(self, log: Log) -> LogEnd:
        had, epochs, producers = self._history.state.logs.get(log.id), log.epochs.entries, b""
        if had and had.end and (had.end.end_offset, had.end.epochs) == (log.end_offset, epochs):
            producers = had.end.producers
        else:
            self._snapshots[log.id] = capture_snapshot(log.producers)
        losses = format_checksummed(log.losses) if log.losses else b""
        offsets = log.start_offset, log.end_offset, log.cleaner_offset
        return LogEnd(*offsets, epochs, producers, losses)


def saved_rows(image: Image) -> dict[str, bytes]:
    keys = (key for key in image.stored_keys() if key.partition("/")[0] not in UNSAVED_TABLES)
    return {key: image.stored(key) or b"" for key in keys}


def outline_of(partitions: Iterable[Partition]) -> list[tuple[object, ...]]:
    """It differs whenever a cut would."""
    return [
        (log.id, followed_to, log.start_offset, log.end_offset, log.size, len(log.segments))
        for each in partitions
        for log in [each.log]
        for followed_to in [None if each.leading else log.high_watermark]
    ]
