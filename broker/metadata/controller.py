"""The decisions that change metadata. Each raises KafkaError when it refuses."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

import structlog
from msgspec import Struct
from msgspec.structs import replace

from broker.metadata import placement
from broker.metadata.image import BROKER_CONFIGS, GROUP_CONFIGS, Image
from broker.metadata.internal_topics import internal_topic_layout
from broker.metadata.producer_ids import (
    COUNTERS,
    FIRST_ID_SINCE_DELETION,
    NEXT_PRODUCER_ID,
    note_deletion,
)
from broker.metadata.service import Metadata
from broker.metadata.store import Changes
from broker.metadata.topics import (
    DELETED_TOPICS,
    INTERNAL_TOPICS,
    NO_LEADER,
    OWN_TOPICS,
    SCHEMAS_TOPIC,
    TOPICS,
    Deletion,
    PartitionState,
    Replicas,
    Topic,
    check_name,
    unknown_topic,
)
from protocol.errors import ErrorCode, KafkaError
from protocol.uuids import random_uuid, uuid_to_text
from storage.directory.directory import LOCK_FILE
from storage.fs.files import ignores_case

log = structlog.get_logger()

DEFAULT = -1
MAX_NEW_PARTITIONS = 10_000  # in one request
PRODUCER_ID_BLOCK = 1000
PRODUCER_ID_SECONDS = 3  # how long a client is kept waiting for etcd

# From the overrides now in force to those that should be. May raise KafkaError.
ConfigEdit = Callable[[Mapping[str, str]], dict[str, str]]


class NewTopic(Struct):
    name: str
    partitions: int = DEFAULT
    replication_factor: int = DEFAULT
    config: Mapping[str, str | None] = {}
    assignment: Sequence[Replicas] = ()  # instead of the two counts


class Controller:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self._producer_ids = iter(range(0))
        self._reserving_ids: asyncio.Task[KafkaError | None] | None = None
        metadata.listeners.append(self._drop_older_ids)

    async def create_topic(self, new: NewTopic, *, validate_only: bool = False) -> Topic:
        topic = _plan_topic(self._metadata.image, new)
        if validate_only:
            return topic

        def decide(image: Image) -> Changes:
            _check_name_is_free(image, new.name)
            return TOPICS.put(new.name, topic)

        await self._metadata.change(decide)
        log.info("topic created", topic=new.name, partitions=len(topic.partitions))
        return topic

    async def ensure_topic(self, name: str) -> Topic:
        """The topic, created with the broker's defaults if it does not exist."""
        image = self._metadata.image
        if name in image.topics:
            return image.topics[name]
        new = NewTopic(name)
        if name in OWN_TOPICS:
            partitions, factor, config = internal_topic_layout(name, image.config.settings)
            new = NewTopic(name, partitions, min(factor, len(image.members)), config)
        try:
            return await self.create_topic(new)
        except KafkaError as error:
            if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
                raise
            return _existing(self._metadata.image, name)

    async def delete_topic(self, topic: Topic) -> None:
        settings = self._metadata.image.config.settings
        if topic.name == SCHEMAS_TOPIC and settings.cordwood_registry_listener:
            # The registry would give their ids to other schemas, and old records be read by those.
            message = (
                f"{SCHEMAS_TOPIC} holds the registry's schemas. Use `cordwood schemas delete`, "
                "or first start the broker without cordwood.registry.listener."
            )
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)

        def decide(image: Image) -> Changes:
            if topic.id not in image.topics_by_id:
                raise unknown_topic()
            deletion = Deletion(topic.name, tuple(image.members))
            return {
                **TOPICS.delete(topic.name),
                **DELETED_TOPICS.put(uuid_to_text(topic.id), deletion),
                **note_deletion(image, [topic.name]),
            }

        await self._metadata.change(decide, reading=[COUNTERS.key(NEXT_PRODUCER_ID)])
        log.info("topic deleted", topic=topic.name)

    async def grow_topic(
        self, name: str, count: int, assignment: Sequence[Replicas] | None, *, validate_only: bool
    ) -> int:
        """Returns how many partitions it added."""
        before = len(_existing(self._metadata.image, name).partitions)

        def decide(image: Image) -> Changes:
            grown = _grown(image, _existing(image, name), count, assignment)
            return {} if validate_only else TOPICS.put(name, grown)

        await self._metadata.change(decide)
        return 0 if validate_only else count - before

    async def set_topic_config(
        self, name: str, edit: ConfigEdit, *, validate_only: bool = False
    ) -> None:
        def decide(image: Image) -> Changes:
            topic = _existing(image, name)
            edited = replace(topic, config=edit(topic.config))
            return {} if validate_only or edited == topic else TOPICS.put(name, edited)

        await self._metadata.change(decide)

    async def set_broker_config(
        self, broker: str, edit: ConfigEdit, *, validate_only: bool = False
    ) -> None:
        """`broker` is a node id, or "" for the defaults of the whole cluster."""

        def decide(image: Image) -> Changes:
            edited = edit(image.rows(BROKER_CONFIGS).get(broker, {}))
            return {} if validate_only else BROKER_CONFIGS.put(broker, edited)

        await self._metadata.change(decide)

    async def set_group_config(
        self, group_id: str, edit: ConfigEdit, *, validate_only: bool = False
    ) -> None:
        """The group need not exist, and its settings outlast it."""

        def decide(image: Image) -> Changes:
            edited = edit(image.rows(GROUP_CONFIGS).get(group_id, {}))
            if validate_only:
                return {}
            return GROUP_CONFIGS.put(group_id, edited) if edited else GROUP_CONFIGS.delete(group_id)

        await self._metadata.change(decide)

    async def next_producer_id(self) -> int:
        """While etcd is slow or down it answers as Kafka does, with an error that clients retry."""
        patience = PRODUCER_ID_SECONDS if self._metadata.image.clustered else None
        while (producer_id := next(self._producer_ids, None)) is None:
            if self._reserving_ids is None or self._reserving_ids.done():
                self._reserving_ids = asyncio.create_task(self._reserve_producer_ids())
            done, _ = await asyncio.wait([self._reserving_ids], timeout=patience)
            failure = done.pop().result() if done else KafkaError(ErrorCode.REQUEST_TIMED_OUT)
            if failure and failure.code == ErrorCode.REQUEST_TIMED_OUT:
                raise KafkaError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, failure.message)
            if failure:
                raise failure
        return producer_id

    def _drop_older_ids(self, previous: Image, image: Image) -> None:
        """So that a producer's id shows that it came after a topic's deletion."""
        if image.differs(previous, FIRST_ID_SINCE_DELETION):
            self._producer_ids = iter(range(0))

    async def _reserve_producer_ids(self) -> KafkaError | None:
        """Returns its failure, since everybody may have stopped waiting for it."""
        block = range(0)

        def reserve(image: Image) -> Changes:
            first = image.rows(COUNTERS).get(NEXT_PRODUCER_ID, 0)
            nonlocal block
            block = range(first, first + PRODUCER_ID_BLOCK)
            return COUNTERS.put(NEXT_PRODUCER_ID, block.stop)

        try:
            await self._metadata.change(reserve)
        except KafkaError as error:
            return error
        self._producer_ids = iter(block)
        return None


def check_new_partition_count(count: int) -> None:
    if count > MAX_NEW_PARTITIONS:
        message = f"One request may create {MAX_NEW_PARTITIONS} partitions at most, not {count}."
        raise KafkaError(ErrorCode.POLICY_VIOLATION, message)


def _existing(image: Image, name: str) -> Topic:
    if name not in image.topics:
        raise unknown_topic()
    return image.topics[name]


def _check_name_is_free(image: Image, name: str) -> None:
    if name in image.topics:
        raise KafkaError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
    # Kafka's metric names cannot tell the two characters apart.
    unified = name.replace(".", "_")
    if other := unified if unified in image.topics else image.dotted_names.get(unified):
        message = f"Topic '{name}' collides with existing topic: {other}"
        raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
    if any(ignores_case(path / LOCK_FILE) for path in image.config.settings.data_dirs):
        for other in (*image.topics, *INTERNAL_TOPICS):
            if other != name and other.lower() == name.lower():
                message = f"Topic '{name}' collides with {other}: the file system ignores case."
                raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)


def _plan_topic(image: Image, new: NewTopic) -> Topic:
    check_name(new.name)
    _check_name_is_free(image, new.name)
    config = image.config.check_topic(new.config)
    assignment = new.assignment
    if assignment:
        placement.check_assignment(image.members, assignment, len(assignment[0]))
    else:
        factor = _replication_factor(image, new)
        assignment = _spread(image, range(_partition_count(image, new)), factor, len(image.topics))
    return Topic(new.name, random_uuid(), _new_partitions(image, assignment), config)


def _spread(image: Image, indexes: range, factor: int, shift: int) -> list[Replicas]:
    """Over the running brokers, unless they are too few."""
    running = [broker for broker, each in image.brokers.items() if not each.leaving]
    brokers = running if len(running) >= factor else list(image.members)
    racks = {broker: image.members[broker].rack for broker in brokers}
    return placement.spread(racks, indexes, factor, shift)


def _new_partitions(image: Image, assignment: Sequence[Replicas]) -> tuple[PartitionState, ...]:
    states = []
    for replicas in assignment:
        running = tuple(replica for replica in replicas if replica in image.brokers)
        if running:
            states.append(PartitionState(replicas, running, running[0], 0))
        else:
            states.append(PartitionState(replicas, (), NO_LEADER, 0, eligible=replicas))
    return tuple(states)


def _partition_count(image: Image, new: NewTopic) -> int:
    count = image.config.settings.num_partitions if new.partitions == DEFAULT else new.partitions
    if count <= 0:
        message = "The number of partitions must be above 0, or -1 for the default."
        raise KafkaError(ErrorCode.INVALID_PARTITIONS, message)
    check_new_partition_count(count)
    return count


def _replication_factor(image: Image, new: NewTopic) -> int:
    settings, brokers = image.config.settings, len(image.members)
    factor = new.replication_factor
    if factor == DEFAULT:
        factor = settings.default_replication_factor
    if factor <= 0:
        message = "The replication factor must be above 0, or -1 for the default."
        raise KafkaError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
    if factor > brokers and settings.cordwood_replication_clamp and not image.clustered:
        log.warning("replication factor lowered", topic=new.name, asked=factor, used=brokers)
        return brokers
    return factor


def _grown(image: Image, topic: Topic, count: int, assignment: Sequence[Replicas] | None) -> Topic:
    indexes = range(len(topic.partitions), count)
    if not indexes:
        message = f"The topic already has {indexes.start} partition(s), so {count} would add none."
        raise KafkaError(ErrorCode.INVALID_PARTITIONS, message)
    if assignment is not None and len(assignment) != len(indexes):
        message = f"{len(indexes)} new partition(s) came with {len(assignment)} assignment(s)."
        raise KafkaError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
    check_new_partition_count(len(indexes))
    width = len(topic.partitions[0].replicas)
    if assignment is None:
        assignment = _spread(image, indexes, width, len(image.topics) - 1)
    else:
        placement.check_assignment(image.members, assignment, width)
    return replace(topic, partitions=topic.partitions + _new_partitions(image, assignment))
