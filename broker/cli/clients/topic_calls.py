"""The requests behind `cordwood topics` and `kafka-topics`."""

from collections.abc import Mapping, Sequence

from broker.cli.clients.client import REQUEST_MS, Client, check
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from protocol.messages.create_topics import (
    CreatableReplicaAssignment,
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from protocol.messages.delete_topics import DeleteTopicsRequest
from protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResourceResult,
)
from protocol.messages.incremental_alter_configs import (
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from protocol.messages.metadata import MetadataResponseTopic

TOPIC = 2  # a resource type
SET, DELETE = 0, 1
SOURCES = {1: "topic", 2: "broker, live", 3: "cluster, live", 4: "broker", 5: "default"}


async def all_topics(client: Client) -> list[MetadataResponseTopic]:
    return sorted((await client.metadata()).topics, key=lambda topic: topic.name or "")


async def find_topic(client: Client, name: str) -> MetadataResponseTopic:
    (topic,) = (await client.metadata([name])).topics
    if topic.error_code in (
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.INVALID_TOPIC_EXCEPTION,
    ):
        raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no topic {name!r}.")
    check(topic)
    topic.partitions.sort(key=lambda each: each.partition_index)
    return topic


async def settings_of(client: Client, name: str) -> list[DescribeConfigsResourceResult]:
    request = DescribeConfigsRequest([DescribeConfigsResource(TOPIC, name, None)])
    (result,) = (await client.call(request)).results
    check(result)
    return sorted(result.configs, key=lambda entry: entry.name)


async def create(
    client: Client,
    name: str,
    partitions: int | None,
    replication_factor: int | None,
    config: Mapping[str, str],
    *,
    if_not_exists: bool,
    assignment: Sequence[list[int]] = (),
) -> bool:
    """False if it was there already."""
    topic = CreatableTopic(
        name,
        -1 if partitions is None else partitions,
        -1 if replication_factor is None else replication_factor,
        [CreatableReplicaAssignment(*each) for each in enumerate(assignment)],
        [CreatableTopicConfig(*each) for each in config.items()],
    )
    (result,) = (await client.call(CreateTopicsRequest([topic], REQUEST_MS))).topics
    if if_not_exists and result.error_code == ErrorCode.TOPIC_ALREADY_EXISTS:
        return False
    check(result)
    return True


async def grow(client: Client, name: str, count: int) -> None:
    request = CreatePartitionsRequest([CreatePartitionsTopic(name, count, None)], REQUEST_MS)
    check((await client.call(request)).results[0])


async def alter(
    client: Client, name: str, changes: Mapping[str, str | None], *, validate_only: bool = False
) -> None:
    """None takes a setting back to its default."""
    edits = [
        AlterableConfig(key, DELETE if value is None else SET, value)
        for key, value in changes.items()
    ]
    resources = [AlterConfigsResource(TOPIC, name, edits)]
    check(
        (await client.call(IncrementalAlterConfigsRequest(resources, validate_only))).responses[0]
    )


async def delete(client: Client, name: str) -> None:
    request = DeleteTopicsRequest(topic_names=[name], timeout_ms=REQUEST_MS)
    check((await client.call(request, version=5)).responses[0])
