"""A broker's storage, metadata and cleanup in this process, with a clock that stands still."""

from contextlib import AsyncExitStack

from broker.cleanup.cleanup import Cleanup
from broker.config.loading import load
from broker.metadata.controller import Controller, NewTopic
from broker.quotas.switch import Quotas
from broker.replicas import data_directories
from broker.replicas.manager import Partitions
from broker.runtime.workers import Workers
from broker.services import Services
from broker.standalone import Standalone
from protocol.records.batch import read_header
from protocol.records.builder import build_batch
from protocol.records.markers import Marker, build_marker
from protocol.records.record import Record, read_records
from storage.log.validation import FROM_BROKER, ValidBatch
from tests.storage.rig import NOW, StillClock, files_under

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
# Nothing happens in the background unless a test asks for it.
QUIET = {
    "log.retention.check.interval.ms": DAY,
    "log.initial.task.delay.ms": DAY,
    "log.cleaner.backoff.ms": DAY,
}
BUSY = {"log.retention.check.interval.ms": 10, "log.cleaner.backoff.ms": 10}
COMPACT = {"cleanup.policy": "compact"}


def texts(settings):
    return {key: str(value) for key, value in (settings or {}).items()}


class Rig:
    def __init__(self, path, settings=None):
        self.path = path
        # With write caching, what `put` appends is committed when it returns.
        self.settings = (
            {"log.dirs": path, "cordwood.write.caching": "true"} | QUIET | (settings or {})
        )
        self._parts = AsyncExitStack()

    async def start(self):
        static, parts = load(None, texts(self.settings), {}), self._parts
        self.clock, workers = StillClock(), Workers()
        directories = parts.enter_context(data_directories.claim(static.settings, self.clock))
        membership = Standalone(static, directories, workers)
        parts.push_async_callback(membership.close)
        parts.push_async_callback(workers.stop)
        self.metadata, cluster_id = await membership.prepare()
        volumes, found = directories.open(cluster_id, static.settings.node_id)
        self.partitions = Partitions(self.metadata.image, volumes, found, workers)
        await self.metadata.subscribe(self.partitions.prepare, self.partitions.apply)
        await self.partitions.sync_recovered()
        parts.push_async_callback(self.partitions.close)
        self.controller = Controller(self.metadata)
        services = Services(
            self.clock,
            workers,
            self.metadata,
            self.controller,
            self.partitions,
            Quotas(self.metadata),
        )
        self.cleanup = Cleanup(services)
        await self.cleanup.start()
        parts.push_async_callback(self.cleanup.close)
        return self

    async def stop(self):
        await self._parts.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def create(self, name, config=None, partitions=1):
        await self.controller.create_topic(NewTopic(name, partitions, 1, texts(config)))

    async def alter(self, name, config):
        await self.controller.set_topic_config(name, lambda old: {**old, **texts(config)})

    async def alter_broker(self, config):
        await self.controller.set_broker_config("", lambda old: {**old, **texts(config)})

    def partition(self, topic, index=0):
        return self.partitions.get(topic, index)

    def put(self, topic, *entries, index=0, age=0, roll=False, **fields):
        """One batch, stamped with real time. "k=v" is a record, and "k" a tombstone."""
        pairs = (entry.encode().partition(b"=") for entry in entries)
        records = [Record(key, value if has else None, NOW - age) for key, has, value in pairs]
        self._append(self.partition(topic, index), build_batch(records, **fields))
        if roll:
            self.partition(topic, index).roll()

    def put_in_transaction(self, topic, producer_id, *entries, **fields):
        sender = {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": 0}
        self.put(topic, *entries, transactional=True, **sender, **fields)

    def end_transaction(self, topic, producer_id, committed):
        self._append(self.partition(topic), build_marker(producer_id, 0, Marker(committed, 0), NOW))

    def _append(self, partition, batch):
        partition.append([ValidBatch(batch, read_header(batch), FROM_BROKER)])

    def stored(self, topic, index=0):
        """The offsets of the records in the log's segments, whether or not they can be read."""
        return [
            record.offset
            for segment in self.partition(topic, index).log.segments
            for position, header in segment.headers(0, segment.size)
            if not header.is_control
            for record in read_records(segment.file.open().read(position, header.size))
        ]

    def deleted_files(self):
        return sorted(self.path.rglob("*.deleted"))

    def files_with(self, content):
        return [path.name for path, data in files_under(self.path).items() if content in data]
