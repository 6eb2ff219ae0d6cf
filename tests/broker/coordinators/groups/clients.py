"""Well-behaved members of both protocols. Each `act` sends at most one request."""

from broker.coordinators.groups import membership
from broker.coordinators.groups.embedded import read_assignment, read_subscription
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.consumer_group_heartbeat import (
    ConsumerGroupHeartbeatRequest,
    TopicPartitions,
)
from protocol.messages.heartbeat import HeartbeatRequest
from protocol.messages.join_group import JoinGroupRequest, JoinGroupRequestProtocol
from protocol.messages.leave_group import MemberIdentity
from protocol.messages.sync_group import SyncGroupRequest, SyncGroupRequestAssignment
from tests.blackbox.groups.members import assignment, subscription
from tests.broker.coordinators.groups.rig import GROUP

SESSION_MS, REBALANCE_MS = 30_000, 60_000


class ClassicClient:
    """Eager: it gives up everything before it joins."""

    def __init__(self, rig, topics=("t",), instance=None, version=3):
        self.rig, self.topics, self.instance, self.version = rig, topics, instance, version
        self.id, self.epoch, self.owned = "", -1, set()
        self.answers = None  # to the parked request
        self.errors = []
        self._next = self._join

    def act(self):
        if self.answers is None:
            self._next()
        if self.answers:
            (answer,), self.answers = self.answers, None
            self._next(answer) if not answer.error_code else self._recover(answer)
        return self

    def rejoin(self):
        self._next = self._join
        return self.act()

    def reconnect(self):
        if self.answers is not None:
            self.answers, self._next = None, self._join

    def leave(self):
        self.rig.run(lambda s: membership.leave(s, GROUP, [MemberIdentity(self.id, self.instance)]))

    def _join(self, answer=None):
        if answer:
            self.id, self.epoch, self._joined = answer.member_id, answer.generation_id, answer
            self._next = self._sync
            return
        self.owned = set()
        protocols = [JoinGroupRequestProtocol("range", subscription(*self.topics))]
        request = JoinGroupRequest(
            GROUP, SESSION_MS, REBALANCE_MS, self.id, self.instance, "consumer", protocols
        )
        self.answers = self.rig.join(request, self.version)

    def _sync(self, answer=None):
        if answer:
            topics = read_assignment(answer.assignment).assigned_partitions
            self.owned = {(each.topic, index) for each in topics for index in each.partitions}
            self._next = self._heartbeat
            return
        request = SyncGroupRequest(GROUP, self.epoch, self.id, self.instance)
        request.assignments = self._share_out(self._joined.members)
        self.answers = self.rig.sync(request)

    def _heartbeat(self):
        request = HeartbeatRequest(GROUP, self.epoch, self.id, self.instance)
        reply = self.rig.run(lambda step: membership.heartbeat(step, request))
        if code := reply.code if isinstance(reply, KafkaError) else reply:
            self._recover(None, code)

    def _recover(self, answer, code=None):
        code = code or answer.error_code
        self.errors.append(code)
        self._next = self._join
        if code == ErrorCode.MEMBER_ID_REQUIRED:
            self.id = answer.member_id
        elif code in (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_INSTANCE_ID):
            self.id = ""

    def _share_out(self, members):
        shares = {member.member_id: {} for member in members}
        for name, topic in self.rig.image.topics.items():
            takers = [m.member_id for m in members if name in read_subscription(m.metadata).topics]
            for turn, taker in enumerate(takers):
                shares[taker][name] = list(range(turn, len(topic.partitions), len(takers)))
        return [SyncGroupRequestAssignment(id_, assignment(s)) for id_, s in shares.items()]


class ConsumerClient:
    def __init__(self, rig, topics=("t",), instance=None, pattern=None, assignor=None):
        self.rig, self.topics, self.instance = rig, topics, instance
        self.pattern, self.assignor = pattern, assignor
        self.id, self.epoch = rig.random.randbytes(4).hex(), 0
        self.errors = []
        self._held = []

    @property
    def owned(self):
        topics = self.rig.image.topics_by_id
        held = [each for each in self._held if each.topic_id in topics]
        return {(topics[each.topic_id].name, i) for each in held for i in each.partitions}

    def act(self, *, lose_response=False):
        reply = self._beat(self.epoch)
        if isinstance(reply, KafkaError):
            self.errors.append(reply.code)
            if reply.code != ErrorCode.COORDINATOR_NOT_AVAILABLE:
                self.epoch, self._held = 0, []
        elif not lose_response:
            self.epoch, self._held = reply.member_epoch, reply.assignment.topic_partitions
        return self

    def reconnect(self):
        pass

    def leave(self):
        self._beat(-1 if self.instance is None else -2)

    def _beat(self, epoch):
        request = ConsumerGroupHeartbeatRequest(
            group_id=GROUP,
            member_id=self.id,
            member_epoch=epoch,
            instance_id=self.instance,
            rebalance_timeout_ms=REBALANCE_MS,
            subscribed_topic_names=list(self.topics),
            subscribed_topic_regex=self.pattern or "",
            server_assignor=self.assignor,
            topic_partitions=[TopicPartitions(t.topic_id, t.partitions) for t in self._held],
        )
        return self.rig.beat(request)
