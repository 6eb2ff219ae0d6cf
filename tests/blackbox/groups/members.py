"""Members of both protocols over raw connections, and the requests of those who look on."""

from harness.client import succeeded, unique_name
from harness.transactions import GROUP_KEY, find_coordinator, patiently
from harness.waiting import wait_until
from protocol.codec import decode, encode
from protocol.errors import ErrorCode
from protocol.messages import (
    consumer_group_heartbeat,
    consumer_protocol,
    offset_commit,
    offset_delete,
    offset_fetch,
)
from protocol.messages.consumer_group_describe import ConsumerGroupDescribeRequest
from protocol.messages.delete_groups import DeleteGroupsRequest
from protocol.messages.describe_groups import DescribeGroupsRequest
from protocol.messages.heartbeat import HeartbeatRequest
from protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from protocol.messages.leave_group import LeaveGroupRequest, MemberIdentity
from protocol.messages.list_groups import ListGroupsRequest
from protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment

LONG_MS = 600_000  # a timeout that no test waits for
QUICK_GROUPS = {
    "offsets.topic.num.partitions": 3,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 10,
    "group.consumer.heartbeat.interval.ms": 50,
    "group.consumer.min.heartbeat.interval.ms": 50,
    "group.consumer.min.session.timeout.ms": 100,
    # Kafka then assigns within the heartbeat that calls for it, as cordwood always does.
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": False,
}


def new_group(client, name=None):
    name = unique_name("group") if name is None else name
    find_coordinator(client, name, GROUP_KEY)
    patiently(lambda: fetch_reply(client, name))
    return name


def subscription(*topics, owned=None):
    partitions = [consumer_protocol.TopicPartitions(*entry) for entry in (owned or {}).items()]
    message = consumer_protocol.ConsumerProtocolSubscription(list(topics), None, partitions)
    return b"\0\1" + encode(message, 1)


def assignment(partitions, user_data=None):
    topics = [consumer_protocol.TopicPartitions(*entry) for entry in partitions.items()]
    return b"\0\1" + encode(consumer_protocol.ConsumerProtocolAssignment(topics, user_data), 1)


def assigned(data):
    message = decode(consumer_protocol.ConsumerProtocolAssignment, 0, data[2:])
    return {each.topic: sorted(each.partitions) for each in message.assigned_partitions}


class Classic:
    """`send_*` leaves its request parked, and `joined` or `synced` takes the answer."""

    def __init__(self, client, group, *topics, instance=None, **fields):
        self.client, self.group, self.instance = client, group, instance
        self.id, self.generation, self.protocol = "", -1, None
        self.protocols = fields.pop("protocols", {"range": subscription(*topics)})
        self.fields = {
            "protocol_type": "consumer",
            "session_timeout_ms": LONG_MS,
            "rebalance_timeout_ms": LONG_MS,
        } | fields

    def join_request(self):
        return JoinGroupRequest(
            group_id=self.group,
            member_id=self.id,
            group_instance_id=self.instance,
            protocols=[JoinGroupRequestProtocol(*entry) for entry in self.protocols.items()],
            **self.fields,
        )

    def send_join(self, version=9):
        if not self.id and self.instance is None and version >= 4:
            reply = self.client.call(self.join_request(), version)
            assert reply.error_code == ErrorCode.MEMBER_ID_REQUIRED, reply
            self.id = reply.member_id
        self.client.send(self.join_request(), version)

    def joined(self):
        reply = self.client.receive()
        if not reply.error_code:
            self.id, self.generation = reply.member_id, reply.generation_id
            self.protocol = reply.protocol_name
        return reply

    def join(self, version=9):
        self.send_join(version)
        return self.joined()

    def send_sync(self, assignments=None, version=5, **fields):
        fields = {
            "generation_id": self.generation,
            "protocol_type": self.fields["protocol_type"],
            "protocol_name": self.protocol,
        } | fields
        request = SyncGroupRequest(
            group_id=self.group,
            member_id=self.id,
            group_instance_id=self.instance,
            assignments=[SyncGroupRequestAssignment(*e) for e in (assignments or {}).items()],
            **fields,
        )
        self.client.send(request, version)

    def synced(self):
        return self.client.receive()

    def sync(self, assignments=None, version=5, **fields):
        self.send_sync(assignments, version, **fields)
        return self.synced()

    def settle_alone(self, data=b""):
        succeeded(self.join())
        succeeded(self.sync({self.id: data}))
        return self

    def heartbeat(self):
        request = HeartbeatRequest(self.group, self.generation, self.id, self.instance)
        return ErrorCode(self.client.call(request).error_code)

    def hear(self, code):
        wait_until(lambda: self.heartbeat() == code, code.name)

    def leave(self):
        return remove(self.client, self.group, MemberIdentity(self.id, self.instance))[0]

    def commit(self, topic, offset):
        fields = {"member_id": self.id, "group_instance_id": self.instance}
        return commit(self.client, self.group, topic, offset, epoch=self.generation, **fields)


def settle(leader, follower):
    """Bring both into one stable generation, in which each is assigned its role's name."""
    leader.settle_alone()
    follower.send_join()
    leader.hear(ErrorCode.REBALANCE_IN_PROGRESS)
    succeeded(leader.join())
    succeeded(follower.joined())
    succeeded(leader.sync({leader.id: b"leader", follower.id: b"follower"}))
    succeeded(follower.sync())
    return leader, follower


class Consumer:
    """A member of the consumer protocol. It reports what it owns only when told to."""

    def __init__(self, client, group, *topics, instance=None, **fields):
        self.client, self.group, self.instance = client, group, instance
        self.id, self.epoch = unique_name("member"), 0
        self.owned = {}  # partitions by topic id
        self.fields = {"rebalance_timeout_ms": LONG_MS, "subscribed_topic_names": list(topics)}
        self.fields |= fields

    def beat(self, version=1, **fields):
        fields = {"member_id": self.id, "member_epoch": self.epoch} | fields
        request = consumer_group_heartbeat.ConsumerGroupHeartbeatRequest(
            group_id=self.group, instance_id=self.instance, **fields
        )
        reply = self.client.call(request, version)
        if not reply.error_code:
            self.epoch = reply.member_epoch
            if reply.assignment is not None:
                topics = reply.assignment.topic_partitions
                self.owned = {each.topic_id: sorted(each.partitions) for each in topics}
        return reply

    def try_join(self, version=1, **fields):
        return self.beat(
            version, **{"member_epoch": 0, "topic_partitions": []} | self.fields | fields
        )

    def join(self):
        succeeded(self.try_join())
        return self

    def acknowledge(self, **fields):
        owned = [consumer_group_heartbeat.TopicPartitions(*entry) for entry in self.owned.items()]
        return self.beat(topic_partitions=owned, **fields)

    def leave(self, epoch=-1):
        return self.beat(member_epoch=epoch)

    def commit(self, topic, offset, **fields):
        fields = {"epoch": self.epoch, "member_id": self.id} | fields
        return commit(self.client, self.group, topic, offset, **fields)

    @property
    def partitions(self):
        return sorted(index for indexes in self.owned.values() for index in indexes)


def converge(*consumers):
    def stable():
        for consumer in consumers:
            succeeded(consumer.acknowledge())
        return describe_consumers(consumers[0].client, consumers[0].group).group_state == "Stable"

    wait_until(stable, "a stable group")


def commit_request(group, offsets, *, epoch=-1, metadata="", leader_epoch=-1, **fields):
    """`offsets` maps topics to offsets by partition."""
    topics = [
        offset_commit.OffsetCommitRequestTopic(
            topic,
            [
                offset_commit.OffsetCommitRequestPartition(index, offset, leader_epoch, metadata)
                for index, offset in of_topic.items()
            ],
        )
        for topic, of_topic in offsets.items()
    ]
    return offset_commit.OffsetCommitRequest(group, epoch, topics=topics, **fields)


def codes_in(reply):
    return {(t.name, p.partition_index): p.error_code for t in reply.topics for p in t.partitions}


def commit(client, group, topic, offset, *, partition=0, version=9, **fields):
    reply = client.call(commit_request(group, {topic: {partition: offset}}, **fields), version)
    return ErrorCode(codes_in(reply)[topic, partition])


def fetch_reply(client, group, wanted=None, **fields):
    topics = wanted and [offset_fetch.OffsetFetchRequestTopics(*each) for each in wanted.items()]
    entry = offset_fetch.OffsetFetchRequestGroup(group, topics=topics, **fields)
    return client.call(offset_fetch.OffsetFetchRequest(groups=[entry])).groups[0]


def offsets(client, group):
    topics = succeeded(fetch_reply(client, group)).topics
    return {(t.name, p.partition_index): p.committed_offset for t in topics for p in t.partitions}


def delete_offsets(client, group, wanted):
    topics = [
        offset_delete.OffsetDeleteRequestTopic(
            topic, [offset_delete.OffsetDeleteRequestPartition(index) for index in indexes]
        )
        for topic, indexes in wanted.items()
    ]
    return client.call(offset_delete.OffsetDeleteRequest(group, topics))


def remove(client, group, *identities):
    reply = succeeded(client.call(LeaveGroupRequest(group_id=group, members=list(identities))))
    return [ErrorCode(member.error_code) for member in reply.members]


def describe(client, group, version=6):
    return client.call(DescribeGroupsRequest([group]), version).groups[0]


def describe_consumers(client, group):
    return client.call(ConsumerGroupDescribeRequest([group])).groups[0]


def listed(client, **filters):
    groups = succeeded(client.call(ListGroupsRequest(**filters))).groups
    return {each.group_id: (each.group_type, each.group_state) for each in groups}


def delete(client, group):
    return ErrorCode(client.call(DeleteGroupsRequest([group])).results[0].error_code)
