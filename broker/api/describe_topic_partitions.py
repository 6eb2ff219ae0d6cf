"""DescribeTopicPartitions: what Metadata says of topics, in pages, and creating nothing."""

from broker.metadata.topics import Topic, name_problem
from broker.requests.context import Call
from broker.requests.topic_metadata import describe
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.describe_topic_partitions import (
    Cursor,
    DescribeTopicPartitionsRequest,
    DescribeTopicPartitionsResponse,
)
from protocol.messages.describe_topic_partitions import (
    DescribeTopicPartitionsResponsePartition as PartitionEntry,
)
from protocol.messages.describe_topic_partitions import (
    DescribeTopicPartitionsResponseTopic as TopicEntry,
)

MAX_PAGE_PARTITIONS = 2000


async def handle(
    request: DescribeTopicPartitionsRequest, call: Call
) -> DescribeTopicPartitionsResponse:
    topics, cursor = call.parts.metadata.image.topics, request.cursor or Cursor()
    named = {topic.name for topic in request.topics}
    if cursor.partition_index < 0 or (named and request.cursor and cursor.topic_name not in named):
        refusals = [TopicEntry(ErrorCode.INVALID_REQUEST, name) for name in sorted(named)]
        return DescribeTopicPartitionsResponse(topics=refusals)

    page = DescribeTopicPartitionsResponse()
    room = max(min(request.response_partition_limit, MAX_PAGE_PARTITIONS), 1)
    allows = call.allows if named else call.would_allow
    async for name in in_turns(
        sorted(name for name in named or topics if name >= cursor.topic_name)
    ):
        if not allows(Operation.DESCRIBE, Resource.TOPIC, name):
            if named:
                page.topics.append(TopicEntry(ErrorCode.TOPIC_AUTHORIZATION_FAILED, name))
            continue
        if not room:
            page.next_cursor = Cursor(name, 0)
            break
        first = cursor.partition_index if name == cursor.topic_name else 0
        entry = _entry(call, topics[name], first, room) if name in topics else _missing(name)
        entry.topic_authorized_operations = call.authorized_operations(Resource.TOPIC, name)
        page.topics.append(entry)
        if name in topics and first + room < len(topics[name].partitions):
            page.next_cursor = Cursor(name, first + room)
            break
        room -= len(entry.partitions)
    return page


def _missing(name: str) -> TopicEntry:
    if name_problem(name):
        return TopicEntry(ErrorCode.INVALID_TOPIC_EXCEPTION, name)
    return TopicEntry(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, name)


def _entry(call: Call, topic: Topic, first: int, count: int) -> TopicEntry:
    whole = describe(call, topic)
    partitions = [
        PartitionEntry(
            partition_index=each.partition_index,
            leader_id=each.leader_id,
            leader_epoch=each.leader_epoch,
            replica_nodes=each.replica_nodes,
            isr_nodes=each.isr_nodes,
            eligible_leader_replicas=[],
            last_known_elr=[],
            offline_replicas=each.offline_replicas,
        )
        for each in whole.partitions[first : first + count]
    ]
    return TopicEntry(ErrorCode.NONE, topic.name, topic.id, whole.is_internal, partitions)
