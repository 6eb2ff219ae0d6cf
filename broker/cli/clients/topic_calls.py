"""The requests behind `cordwood topics` and `kafka-topics`."""

import re
from collections.abc import Mapping, Sequence

from broker.cli.clients.client import REQUEST_MS, Client, check
from broker.cli.clients.leaders import Place, by_leader
from broker.cli.output import Exit, Failure, not_found
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.create_partitions import CreatePartitionsRequest, CreatePartitionsTopic
from protocol.messages.create_topics import (
    CreatableReplicaAssignment,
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
from protocol.messages.metadata import MetadataResponseTopic
from protocol.topic_partition import by_topic


async def all_topics(client: Client) -> list[MetadataResponseTopic]:
    return sorted((await client.metadata()).topics, key=lambda topic: topic.name or "")


async def find_topic(client: Client, name: str) -> MetadataResponseTopic:
    (topic,) = (await client.metadata([name])).topics
    if topic.error_code in (
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.INVALID_TOPIC_EXCEPTION,
    ):
        names = [each.name or "" for each in await all_topics(client)]
        raise not_found("topic", name, names, "`cordwood topics list` shows them all.")
    check(topic)
    topic.partitions.sort(key=lambda each: each.partition_index)
    return topic


def indexes_of(topic: MetadataResponseTopic, only: int | None = None) -> list[int]:
    count = len(topic.partitions)
    if only is not None and only >= count:
        raise Failure(f"{topic.name} has no partition {only}. Its last is {count - 1}.")
    return list(range(count)) if only is None else [only]


async def places_of(client: Client, text: str) -> list[Place]:
    """`text` is a topic's name, which may be followed by partitions: `orders:0,1`."""
    name, _, listed = text.partition(":")
    topic = await find_topic(client, name)
    if not re.fullmatch(r"( *[0-9]{1,10} *(,|$))*", listed):
        raise Failure(f"Name partitions as in {name}:0,1, not as in {text!r}.", Exit.USAGE)
    chosen = sorted(set(map(int, re.findall("[0-9]+", listed)))) or indexes_of(topic)
    return [(name, index) for only in chosen for index in indexes_of(topic, only)]


async def trim(client: Client, offsets: Mapping[Place, int]) -> None:
    """Deletes the records before each offset."""
    leaders = await by_leader(client, offsets)
    if sum(map(len, leaders.values())) < len(offsets):
        raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE)
    for leader, places in leaders.items():
        topics = [
            DeleteRecordsTopic(name, [DeleteRecordsPartition(i, offsets[name, i]) for i in indexes])
            for name, indexes in by_topic(places).items()
        ]
        for topic in (await client.call(DeleteRecordsRequest(topics, REQUEST_MS), leader)).topics:
            for partition in topic.partitions:
                check(partition)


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


async def grow(client: Client, name: str, count: int, *, validate_only: bool = False) -> None:
    topics = [CreatePartitionsTopic(name, count, None)]
    request = CreatePartitionsRequest(topics, REQUEST_MS, validate_only)
    check((await client.call(request)).results[0])


async def delete(client: Client, name: str) -> None:
    request = DeleteTopicsRequest(topic_names=[name], timeout_ms=REQUEST_MS)
    check((await client.call(request, version=5)).responses[0])
