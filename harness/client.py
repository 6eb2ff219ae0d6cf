"""Everyday requests over a raw connection.

`try_*` methods return the reply's entry for the topic or partition, error and all; the others
assert success.
"""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from harness.batches import Batch, Record, batch, read_batches, records_of
from harness.waiting import DEADLINE, wait_until
from harness.wire import Connection
from protocol.errors import ErrorCode
from protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from protocol.messages.delete_records import (
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from protocol.messages.delete_topics import DeleteTopicsRequest
from protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from protocol.messages.init_producer_id import InitProducerIdRequest
from protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)
from protocol.messages.metadata import MetadataRequest, MetadataRequestTopic
from protocol.messages.produce import PartitionProduceData, ProduceRequest, TopicProduceData

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
TIMEOUT_MS = int(DEADLINE * 1000)
FOR_EVER = 10 * TIMEOUT_MS  # longer than the client waits
# The newest versions that name topics rather than give their ids.
PRODUCE_VERSION, FETCH_VERSION = 9, 12
_TOPIC_RESOURCE = 2

Config = Mapping[str, object]


def unique_name(prefix: str = "topic") -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def config_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def succeeded(entry: Any) -> Any:
    assert entry.error_code == ErrorCode.NONE, f"{ErrorCode(entry.error_code).name}: {entry}"
    return entry


def new_topic(
    name: str, partitions: int = 1, config: Config | None = None, replication_factor: int = 1
) -> CreatableTopic:
    configs = [
        CreatableTopicConfig(name=key, value=config_text(value))
        for key, value in (config or {}).items()
    ]
    return CreatableTopic(
        name=name, num_partitions=partitions, replication_factor=replication_factor, configs=configs
    )


def produce_request(
    topic: str, records: bytes | None, partition: int = 0, *, acks: int = -1, **fields: Any
) -> ProduceRequest:
    data = [PartitionProduceData(index=partition, records=records)]
    topics = [TopicProduceData(name=topic, partition_data=data)]
    return ProduceRequest(acks=acks, timeout_ms=TIMEOUT_MS, topic_data=topics, **fields)


def fetch_request(
    topic: str,
    offsets: Mapping[int, int],
    *,
    partition_max_bytes: int = 1 << 20,
    current_leader_epoch: int = -1,
    **fields: Any,
) -> FetchRequest:
    """`offsets` maps partitions to offsets. By default it is answered at once."""
    partitions = [
        FetchPartition(
            partition=partition,
            fetch_offset=offset,
            partition_max_bytes=partition_max_bytes,
            current_leader_epoch=current_leader_epoch,
        )
        for partition, offset in offsets.items()
    ]
    return FetchRequest(topics=[FetchTopic(topic=topic, partitions=partitions)], **fields)


class Client(Connection):
    def metadata(
        self, topics: Iterable[str] | None = None, *, create: bool = False, version: int = 12
    ) -> Any:
        entries = None if topics is None else [MetadataRequestTopic(name=name) for name in topics]
        return self.call(MetadataRequest(topics=entries, allow_auto_topic_creation=create), version)

    def try_create_topic(self, topic: CreatableTopic, version: int = 7, **fields: Any) -> Any:
        request = CreateTopicsRequest(topics=[topic], timeout_ms=TIMEOUT_MS, **fields)
        (result,) = self.call(request, version).topics
        return result

    def create_topic(
        self, partitions: int = 1, config: Config | None = None, *, name: str | None = None
    ) -> str:
        """Create a topic, wait for its leaders, and return its name, unique unless given."""
        name = name or unique_name()
        succeeded(self.try_create_topic(new_topic(name, partitions, config)))
        self.wait_for_leaders(name, partitions)
        return name

    def wait_for_leaders(self, topic: str, partitions: int = 1) -> None:
        wait_until(
            lambda: all(
                not self.try_list_offset(topic, LATEST, p).error_code for p in range(partitions)
            ),
            f"the leaders of {topic}",
        )

    def delete_topic(self, topic: str) -> None:
        request = DeleteTopicsRequest(topic_names=[topic], timeout_ms=TIMEOUT_MS)
        succeeded(self.call(request, 5).responses[0])
        wait_until(lambda: self.metadata([topic]).topics[0].error_code, f"{topic} to go")

    def alter_topic(self, topic: str, config: Config) -> None:
        """Set some keys. Kafka applies them a moment after it answers."""
        configs = [AlterableConfig(name=k, value=config_text(v)) for k, v in config.items()]
        resource = AlterConfigsResource(
            resource_type=_TOPIC_RESOURCE, resource_name=topic, configs=configs
        )
        succeeded(self.call(IncrementalAlterConfigsRequest(resources=[resource]), 1).responses[0])

    def new_producer_id(self) -> int:
        """An id for an idempotent producer, whose epoch is 0."""
        request = InitProducerIdRequest(transactional_id=None)

        def granted() -> Any:
            reply = self.call(request, 4)
            return reply.error_code != ErrorCode.COORDINATOR_LOAD_IN_PROGRESS and reply

        return succeeded(wait_until(granted)).producer_id

    def try_produce(
        self,
        topic: str,
        records: bytes | None,
        partition: int = 0,
        *,
        version: int = PRODUCE_VERSION,
        **fields: Any,
    ) -> Any:
        reply = self.call(produce_request(topic, records, partition, **fields), version)
        (result,) = reply.responses[0].partition_responses
        return result

    def produce(
        self, topic: str, *records: Record | bytes, partition: int = 0, **options: Any
    ) -> int:
        """Write one batch, built by `batch(*records, **options)`, and return its first offset."""
        return succeeded(self.try_produce(topic, batch(*records, **options), partition)).base_offset

    def try_fetch(
        self,
        topic: str,
        offset: int = 0,
        partition: int = 0,
        *,
        version: int = FETCH_VERSION,
        **fields: Any,
    ) -> Any:
        reply = succeeded(self.call(fetch_request(topic, {partition: offset}, **fields), version))
        (result,) = reply.responses[0].partitions
        return result

    def fetch_batches(
        self, topic: str, partition: int = 0, start: int | None = None
    ) -> list[Batch]:
        """Every batch from `start`, or from the log's start, to the high watermark."""
        offset = self.start_offset(topic, partition) if start is None else start
        batches: list[Batch] = []
        while True:
            result = succeeded(self.try_fetch(topic, offset, partition))
            if offset >= result.high_watermark:
                return batches
            fetched = read_batches(result.records)
            assert fetched, f"nothing at {offset}, below the high watermark: {result}"
            batches += fetched
            offset = fetched[-1].header.last_offset + 1

    def fetch_all(self, topic: str, partition: int = 0, start: int | None = None) -> list[Record]:
        """The records that a read_uncommitted consumer would see."""
        start = self.start_offset(topic, partition) if start is None else start
        records = records_of(self.fetch_batches(topic, partition, start))
        return [record for record in records if record.offset >= start]

    def values(self, topic: str, partition: int = 0) -> list[bytes | None]:
        return [record.value for record in self.fetch_all(topic, partition)]

    def offsets(self, topic: str, partition: int = 0) -> list[int]:
        return [record.offset for record in self.fetch_all(topic, partition)]

    def try_list_offset(
        self,
        topic: str,
        timestamp: int,
        partition: int = 0,
        *,
        version: int = 7,
        isolation_level: int = 0,
        current_leader_epoch: int = -1,
    ) -> Any:
        wanted = ListOffsetsPartition(
            partition_index=partition,
            timestamp=timestamp,
            current_leader_epoch=current_leader_epoch,
        )
        request = ListOffsetsRequest(
            replica_id=-1,
            isolation_level=isolation_level,
            topics=[ListOffsetsTopic(name=topic, partitions=[wanted])],
        )
        (result,) = self.call(request, version).topics[0].partitions
        return result

    def start_offset(self, topic: str, partition: int = 0) -> int:
        return succeeded(self.try_list_offset(topic, EARLIEST, partition)).offset

    def end_offset(self, topic: str, partition: int = 0, *, isolation_level: int = 0) -> int:
        result = self.try_list_offset(topic, LATEST, partition, isolation_level=isolation_level)
        return succeeded(result).offset

    def try_delete_records(
        self, topic: str, offset: int, partition: int = 0, *, version: int = 2
    ) -> Any:
        wanted = DeleteRecordsPartition(partition_index=partition, offset=offset)
        topics = [DeleteRecordsTopic(name=topic, partitions=[wanted])]
        reply = self.call(DeleteRecordsRequest(topics=topics, timeout_ms=TIMEOUT_MS), version)
        (result,) = reply.topics[0].partitions
        return result
