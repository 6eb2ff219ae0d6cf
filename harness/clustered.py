"""A three-broker cluster behind the interface of one broker, for the black-box tests.

Topics are led by node 1 and copied to the other two, groups are coordinated by node 2, and
transactions and share state by node 3. So every path between brokers is in use, and a raw client
knows its way.
"""

from collections import deque
from contextlib import ExitStack
from functools import partial

from harness.brokers import Cordwood
from harness.client import Client, new_topic, succeeded, unique_name
from harness.cluster import Cluster
from harness.waiting import wait_until
from protocol.api_keys import ApiKey
from protocol.messages.create_topics import CreatableReplicaAssignment

GROUPS, TRANSACTIONS = 2, 3
_TO_GROUPS = """
    OFFSET_COMMIT OFFSET_FETCH JOIN_GROUP HEARTBEAT LEAVE_GROUP SYNC_GROUP DESCRIBE_GROUPS
    LIST_GROUPS TXN_OFFSET_COMMIT DELETE_GROUPS OFFSET_DELETE CONSUMER_GROUP_HEARTBEAT
    CONSUMER_GROUP_DESCRIBE SHARE_GROUP_HEARTBEAT SHARE_GROUP_DESCRIBE DESCRIBE_SHARE_GROUP_OFFSETS
    ALTER_SHARE_GROUP_OFFSETS DELETE_SHARE_GROUP_OFFSETS
"""
_TO_TRANSACTIONS = """
    INIT_PRODUCER_ID ADD_PARTITIONS_TO_TXN ADD_OFFSETS_TO_TXN END_TXN DESCRIBE_TRANSACTIONS
    LIST_TRANSACTIONS
"""
ROUTES = {ApiKey[name]: GROUPS for name in _TO_GROUPS.split()}
ROUTES |= {ApiKey[name]: TRANSACTIONS for name in _TO_TRANSACTIONS.split()}


class ClusteredCordwood(Cordwood):
    name = "cluster"

    def __init__(self, home, settings=None):
        super().__init__(home, settings)
        shared = dict(settings or {}) | {"broker.session.timeout.ms": 30_000}
        sibling = partial(self._sibling, home)
        self.cluster = Cluster(sibling, home, shared, cuttable=False)
        self.cluster.adopt(self)
        self._siblings = [self.cluster.add(), self.cluster.add()]

    def start(self):
        self.cluster.etcd.start()
        self.cluster.start(GROUPS, TRANSACTIONS)
        super().start()
        with self.connect() as client:
            for name, leader in (
                ("__consumer_offsets", GROUPS),
                ("__transaction_state", TRANSACTIONS),
                ("__share_group_state", TRANSACTIONS),
            ):
                client.create_topic(3, {"cleanup.policy": "compact"}, name=name, leader=leader)
        return self

    def kill(self):
        super().kill()
        for process in (*self._siblings, self.cluster.etcd):
            process.kill()

    def connect(self):
        self._clients.append(RoutingClient(self.cluster.brokers))
        return self._clients[-1]

    def log_text(self, start=0):
        # A failure in a follower or a coordinator counts too.
        errors = (line for each in self._siblings for line in each.log_text().splitlines(True))
        return super().log_text(start) + "".join(line for line in errors if '"exception":' in line)

    @staticmethod
    def _sibling(home, settings, started):
        return Cordwood(home / f"node-{settings['node.id']}", settings)


class RoutingClient(Client):
    def __init__(self, brokers):
        super().__init__(brokers[1].host, brokers[1].port)
        self._closing = ExitStack()
        self._others = {
            node: self._closing.enter_context(Client(brokers[node].host, brokers[node].port))
            for node in (GROUPS, TRANSACTIONS)
        }
        self._answering = deque()

    def send(self, request, version=None, *, answered=True):
        other = self._others.get(ROUTES.get(request.API_KEY))
        if answered:
            self._answering.append(other)
        if other is None:
            super().send(request, version, answered=answered)
        else:
            other.client_id = self.client_id
            other.send(request, version, answered=answered)

    def receive(self):
        other = self._answering.popleft() if self._answering else None
        return other.receive() if other else super().receive()

    def create_topic(self, partitions=1, config=None, *, name=None, leader=1):
        topic = new_topic(name or unique_name(), -1, config, -1)
        replicas = [leader, *({1, 2, 3} - {leader})]
        topic.assignments = [CreatableReplicaAssignment(n, replicas) for n in range(partitions)]
        succeeded(self.try_create_topic(topic))
        self._wait_until_all_see(topic.name)
        return topic.name

    def delete_topic(self, topic):
        super().delete_topic(topic)
        self._wait_until_all_see(topic)

    def close(self):
        super().close()
        self._closing.close()

    def _wait_until_all_see(self, topic):
        ours = self.metadata([topic]).topics[0].topic_id
        others = self._others.values()
        wait_until(
            lambda: all(each.metadata([topic]).topics[0].topic_id == ours for each in others)
        )
