"""Keeps this broker's partitions in step with the metadata: opens, creates and removes them."""

import asyncio
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import structlog

from broker.metadata.image import Image
from broker.metadata.producer_ids import knows_all_writes
from broker.metadata.topics import Topic, unknown_topic
from broker.replicas.bucket_hooks import BucketHooks
from broker.replicas.journal_checkpoints import JournalCheckpoints
from broker.replicas.journal_writer import Writer
from broker.replicas.log_flusher import Flusher
from broker.replicas.missing import find_missing, known_beside
from broker.replicas.opening import Wanted, open_logs, report_recovery
from broker.replicas.partition import ANY_EPOCH, Partition
from broker.replicas.volume import Volume
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.topic_partition import TopicPartition
from storage.fs.files import is_disk_full
from storage.fs.folder import Folder
from storage.log.log import Log, log_id, split_log_id

logger = structlog.get_logger()

# The partitions on disk that are not open: where each is, and its topic's id if that can be read.
Found = Mapping[TopicPartition, tuple[Volume, bytes | None]]


class Partitions:
    def __init__(self, image: Image, volumes: Sequence[Volume], found: Found, workers: Workers):
        self.volumes = volumes
        # Told of a partition whose follower could join the in-sync set.
        self.on_caught_up: Callable[[Partition], None] = lambda partition: None
        self.on_reopened: Callable[[], None] = lambda: None
        self.on_damage: Callable[[], None] = lambda: None  # a read has met some
        # In a cluster: returns once nobody relies on what a repair has found to be lost.
        self.on_repaired: Callable[[Partition], Awaitable[None]] | None = None
        self.bucket: BucketHooks | None = None
        self.missing = find_missing(volumes, found)
        self.failures: dict[TopicPartition, str] = {}  # why partitions could not be opened
        self.withheld: set[Partition] = set()  # from leading, while they are being repaired
        self.incomplete = True  # some partition that should be here is not open
        self.node_id: int = image.config.settings.node_id
        self._image = image
        self._workers = workers
        flusher = Flusher(workers)
        self.writers = {volume: Writer(volume, flusher) for volume in volumes}
        self._journals = {
            volume: JournalCheckpoints(writer, workers, self._owner_of)
            for volume, writer in self.writers.items()
        }
        self._next_image = image  # which the files are being made to match
        self._unopened = dict(found)
        self._by_topic: dict[str, dict[int, Partition]] = {}
        self._prepared: Mapping[str, Topic] = {}
        self._stale: set[str] = set()  # topics whose partitions have yet to adopt their state
        self._changing = asyncio.Lock()
        # Such a directory may be a mount point without its disk.
        self._doubted_paths = {os.path.dirname(had.folder) for had in self.missing.values()}

    def all(self) -> Iterator[Partition]:
        return iter([each for topic in self._by_topic.values() for each in topic.values()])

    def of_topic(self, topic: str) -> list[Partition]:
        return list(self._by_topic.get(topic, {}).values())

    def get(self, topic: str, index: int) -> Partition | None:
        return self._by_topic.get(topic, {}).get(index)

    def lead(self, topic: str, index: int, known_epoch: int = ANY_EPOCH) -> Partition:
        """The partition, if this broker leads it. Otherwise raises what its clients are told."""
        try:
            partition = self._by_topic[topic][index]
        except KeyError:
            raise self._absence(topic, index) from None
        if known_epoch != ANY_EPOCH:
            partition.check_epoch(known_epoch)
        if not partition.leading:
            raise partition.refusal()
        return partition

    def holds(self, topic_id: bytes, topic: str) -> bool:
        """Whether any partition of that topic still has its name on disk."""
        return any(each.topic_id == topic_id for each in self.of_topic(topic)) or any(
            key.topic == topic and id_ in (topic_id, None)
            for key, (_, id_) in self._unopened.items()
        )

    def expire_producers(self) -> None:
        expiration_ms = self._image.config.settings.producer_id_expiration_ms
        for partition in self.all():
            if partition.log.producers.by_id:
                partition.log.expire_producers(expiration_ms)

    def _absence(self, topic: str, index: int) -> KafkaError:
        state = self._image.partition_state(topic, index)
        if state is None:
            return unknown_topic()
        changing = self._prepared.get(topic) is not self._image.topics[topic]
        if changing or state.leader != self.node_id:
            return KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        cause = ": its folder is gone" if (topic, index) in self.missing else ""
        message = f"Partition {topic}-{index} is offline{cause}."
        return KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, message)

    def _owner_of(self, id_: bytes) -> Partition | None:
        topic_id, index = split_log_id(id_)
        topic = self._next_image.topics_by_id.get(topic_id)
        if topic is None or not self._belongs(
            self._next_image, TopicPartition(topic.name, index), topic_id
        ):
            return None
        partition = self.get(topic.name, index)
        if partition is None or partition.topic_id != topic_id:
            message = f"The journal holds records of {topic.name}-{index}, which is offline."
            raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, message)
        return partition

    async def sync_recovered(self) -> None:
        """After a crash: syncs what was readable before it, and frees the journal."""
        await asyncio.gather(*(each.synced() for each in self.all() if each.owes_sync))
        for journal in self._journals.values():
            await journal.attempt()
        for key, had in self.missing.items():
            logger.error("partition offline", partition=str(key), cause=f"{had.folder} is gone")

    async def prepare(self, image: Image) -> None:
        """Make the files match `image`. What fails is reported, and left for `retry`."""
        async with self._changing:
            await self._prepare(image)

    async def retry(self) -> None:
        if self.incomplete:
            async with self._changing:
                if self._prepared == self._image.topics:  # no newer image is on its way
                    await self._prepare(self._image)
                    self.apply(self._image, self._image)
                    self.on_reopened()

    async def _prepare(self, image: Image) -> None:
        everything, self.incomplete, self._next_image = self.incomplete, False, image
        before, self._prepared = self._prepared, image.topics
        names = list({**before, **image.topics}) if everything else image.changed_topics
        changed = [image.topics[name] for name in names if name in image.topics]
        self._stale.update(topic.name for topic in changed)
        await self._remove(image, [each for name in names for each in self.of_topic(name)])
        await self._tend_missing(image)
        await self._open(image, changed)

    async def _tend_missing(self, image: Image) -> None:
        """One that has other replicas is made anew and copied. Any other stays offline."""
        for key, had in list(self.missing.items()):
            if not self._belongs(image, key, had.topic_id):
                del self.missing[key]
            elif (topic := image.topics[key.topic]).partitions[key.partition].replicas[1:]:
                try:
                    await self._replace_folder(topic, key)
                except OSError as error:
                    logger.error("partition offline", partition=str(key), cause=str(error))
                    self.incomplete = True
        for key in [key for key in self.failures if not self._belongs(image, key, None)]:
            del self.failures[key]

    def apply(self, previous: Image, image: Image) -> None:
        """Give the partitions their roles and settings, in the turn that publishes `image`."""
        self._image = image
        names = self._stale if image.config is previous.config else self._by_topic
        for name in names:
            if topic := image.topics.get(name):
                config = image.config.log_config(topic.config)
                for partition in self.of_topic(name):
                    state = topic.partitions[partition.index]
                    if (state, config) != (partition.state, partition.log.config) or (
                        partition.leader_epoch != state.leader_epoch
                    ):
                        partition.adopt(state, config, self._may_lead(partition, state.leader))
        self._stale.clear()

    def withhold(self, partition: Partition, is_withheld: bool) -> None:
        (self.withheld.add if is_withheld else self.withheld.discard)(partition)
        state = partition.state
        partition.adopt(state, partition.log.config, self._may_lead(partition, state.leader))
        self.on_reopened()

    def _may_lead(self, partition: Partition, leader: int) -> bool:
        return leader == self.node_id and partition not in self.withheld

    async def replace_missing(self, key: TopicPartition) -> None:
        """Opens a missing partition, with all that it had as its loss. Raises KafkaError."""
        async with self._changing:
            if key in self.missing:
                try:
                    await self._replace_folder(self._next_image.topics[key.topic], key)
                except OSError as error:
                    raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error
                self.incomplete = True
        await self.retry()

    async def _replace_folder(self, topic: Topic, key: TopicPartition) -> None:
        volume = self._volume_for(log_id(topic.id, key.partition), Counter())
        replace = partial(volume.directory.replace_folder, key, topic.id, self.missing[key])
        await self._workers.sync(replace)
        self._unopened[key] = volume, topic.id
        del self.missing[key]

    def _volume_for(self, id_: bytes, load: Counter[Volume]) -> Volume:
        """The journal may have all that is left of a partition that was new."""
        return min(
            self.volumes,
            key=lambda each: (
                not each.directory.journal.holds(id_),
                each.full or each.directory.path in self._doubted_paths,
                load[each],
            ),
        )

    def _belongs(self, image: Image, key: TopicPartition, topic_id: bytes | None) -> bool:
        state = image.partition_state(*key)
        return (
            state is not None
            and topic_id in (image.topics[key.topic].id, None)
            and self.node_id in state.replicas
        )

    async def _remove(self, image: Image, candidates: list[Partition]) -> None:
        doomed: dict[TopicPartition, Log | None] = {}
        for partition in candidates:
            if not self._belongs(image, partition.key, partition.topic_id):
                await partition.retire()
                siblings = self._by_topic[partition.topic]
                del siblings[partition.index]
                if not siblings:
                    del self._by_topic[partition.topic]
                self._unopened[partition.key] = partition.volume, partition.topic_id
                doomed[partition.key] = partition.log
        for key, (_, topic_id) in self._unopened.items():
            if not self._belongs(image, key, topic_id):
                doomed.setdefault(key, None)
        if doomed:
            await self._release(image, doomed)
            folders = await self._workers.run(partial(self._discard, doomed))
            for key in folders:
                del self._unopened[key]
            self.incomplete |= len(folders) < len(doomed)
            self.erase(list(folders.values()))

    async def _release(self, image: Image, doomed: Iterable[TopicPartition]) -> None:
        """Takes the partitions' records out of the journal."""
        for key in doomed:
            volume, topic_id = self._unopened[key]
            if topic_id and volume.directory.journal.holds(log_id(topic_id, key.partition)):
                if topic_id in image.topics_by_id:  # it may move back, so they must be gone by then
                    await self._journals[volume].attempt()
                else:
                    self._journals[volume].start()

    def _discard(self, doomed: Mapping[TopicPartition, Log | None]) -> dict[TopicPartition, Folder]:
        folders = {}
        for key, log in doomed.items():
            try:
                folders[key] = self._unopened[key][0].directory.discard(key, log)
            except OSError as error:
                logger.error("partition not removed", partition=str(key), cause=str(error))
        return folders

    def erase(self, folders: list[Folder]) -> None:
        """In the background. What a failure or a shutdown leaves, the next start erases."""

        async def erase_each() -> None:
            for folder in folders:
                try:
                    await self._workers.run(folder.erase)
                except OSError as error:
                    logger.error("folder not erased", folder=folder.path, cause=str(error))

        if folders:
            self._workers.spawn(erase_each())

    async def _open(self, image: Image, topics: list[Topic]) -> None:
        closed = [
            (topic, index)
            for topic in topics
            for index, state in enumerate(topic.partitions)
            if self.node_id in state.replicas
            and self.get(topic.name, index) is None
            and (topic.name, index) not in self.missing
        ]
        if not closed:
            return
        load = Counter(each.volume for each in self.all()) if self.volumes[1:] else Counter()
        load.update(volume for volume, _ in self._unopened.values())
        wanted: list[Wanted] = []
        for topic, index in closed:
            volume, topic_id = self._unopened.get(TopicPartition(topic.name, index), (None, None))
            if volume is None:
                volume = self._volume_for(log_id(topic.id, index), load)
                load[volume] += 1
            if topic_id in (topic.id, None):  # or else a namesake could not be removed
                wanted.append((topic, index, volume))
        # Only recovery has work that several threads can share.
        clean = all(volume.directory.was_clean for volume in self.volumes) or not self._unopened
        lanes = 1 if clean else image.config.settings.num_recovery_threads_per_data_dir
        shares = [wanted[lane::lanes] for lane in range(lanes)]
        opening = partial(
            open_logs, on_disk=self._unopened, volumes=self.volumes, config=image.config
        )
        jobs = [self._workers.run(partial(opening, share)) for share in shares]
        for share, logs in zip(shares, await asyncio.gather(*jobs), strict=True):
            for (topic, index, volume), log in zip(share, logs, strict=True):
                self._register(topic, index, volume, log)

    def _register(self, topic: Topic, index: int, volume: Volume, log: Log | OSError) -> None:
        key = TopicPartition(topic.name, index)
        if isinstance(log, OSError):
            logger.error("partition offline", partition=str(key), cause=str(log))
            self.incomplete, self.failures[key] = True, str(log)
            if is_disk_full(log):
                volume.ran_out()
            return
        self._unopened.pop(key, None)
        self.failures.pop(key, None)
        report_recovery(str(key), log)
        log.knows_all_writes = partial(self._knows_all_writes, topic.name)
        partition = Partition(topic, index, log, self.writers[volume], self._journals[volume])
        partition.on_damage = self._note_damage
        self._by_topic.setdefault(topic.name, {})[index] = partition
        if log.wants_flush:
            partition.request_flush()

    def _knows_all_writes(self, topic: str, producer_id: int) -> bool:
        return knows_all_writes(self._image, topic, producer_id)

    def _note_damage(self) -> None:
        self.on_damage()

    async def checkpoint(self) -> None:
        """Write every directory's checkpoint files. Raises KafkaError."""
        for volume in self.volumes:
            logs = {each.key: each.log for each in self.all() if each.volume is volume}
            others = known_beside(volume, self.volumes, self.all())
            volume.directory.checkpoints.elsewhere = self.missing | others
            if job := volume.directory.prepare_checkpoint(logs):
                try:
                    await volume.using_reserve(partial(self._workers.sync, job.run))
                except OSError as error:
                    raise KafkaError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error

    async def close(self) -> None:
        """Sync everything, and mark each directory clean if all of it is."""
        unsound = {volume for volume, _ in self._unopened.values()}
        partitions = list(self.all())
        for partition, sound in zip(
            partitions, await asyncio.gather(*(each.close() for each in partitions)), strict=True
        ):
            if not sound:
                unsound.add(partition.volume)
        for volume, journal in self._journals.items():
            await journal.attempt()
            journal.close()
            await self.writers[volume].close()
            if volume.directory.journal.has_files:
                unsound.add(volume)
        await self.checkpoint()
        for volume in set(self.volumes) - unsound:
            await self._workers.sync(volume.directory.mark_clean)
