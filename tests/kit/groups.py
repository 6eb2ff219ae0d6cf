"""Just enough of a group's member, over a raw client."""

from harness.client import succeeded
from protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from protocol.messages.offset_commit import (
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from protocol.messages.sync_group import SyncGroupRequest


def join(client, group):
    protocols = [JoinGroupRequestProtocol("any", b"")]
    request = JoinGroupRequest(group, 600_000, 600_000, protocol_type="tests", protocols=protocols)
    member = succeeded(client.call(request, 3))
    succeeded(client.call(SyncGroupRequest(group, member.generation_id, member.member_id), 3))
    return member


def commit(client, group, topic, offset, partition=0):
    topics = [OffsetCommitRequestTopic(topic, [OffsetCommitRequestPartition(partition, offset)])]
    request = OffsetCommitRequest(group, -1, topics=topics)
    succeeded(client.call(request, 8).topics[0].partitions[0])
