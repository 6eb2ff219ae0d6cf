"""A topic with its leaders and replicas, as Metadata and DescribeTopicPartitions report it."""

from broker.metadata.topics import INTERNAL_TOPICS, NO_LEADER, Topic
from broker.requests.context import Call
from protocol.errors import ErrorCode
from protocol.messages.metadata import MetadataResponsePartition, MetadataResponseTopic


def describe(call: Call, topic: Topic) -> MetadataResponseTopic:
    running = call.parts.metadata.image.brokers
    partitions = [
        MetadataResponsePartition(
            ErrorCode.NONE if state.leader in running else ErrorCode.LEADER_NOT_AVAILABLE,
            index,
            state.leader if state.leader in running else NO_LEADER,
            state.leader_epoch,
            list(state.replicas),
            list(state.in_sync),
            [replica for replica in state.replicas if replica not in running],
        )
        for index, state in enumerate(topic.partitions)
    ]
    internal = topic.name in INTERNAL_TOPICS
    return MetadataResponseTopic(ErrorCode.NONE, topic.name, topic.id, internal, partitions)
