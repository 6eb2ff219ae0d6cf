"""etcd and several cordwood brokers, with links between them that a test can cut."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from harness.client import new_topic, succeeded, unique_name
from harness.etcd import Etcd
from harness.links import Links
from harness.processes import LOOPBACK, free_port
from harness.segments import stored_bytes
from harness.waiting import wait_until
from protocol.messages.create_topics import CreatableReplicaAssignment

CLUSTER_SETTINGS = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "share.coordinator.state.topic.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "share.coordinator.state.topic.min.isr": 2,
}


class Cluster:
    """`brokers` is by node id, from 1."""

    def __init__(self, start_broker, home, settings=None, *, cuttable=True, etcd_size=1):
        self.links = Links() if cuttable else None
        self.etcd = Etcd(home / "etcd", size=etcd_size, links=self.links)
        self.brokers = {}
        self._start_broker = start_broker
        self._settings = CLUSTER_SETTINGS | dict(settings or {})

    @property
    def bootstrap(self):
        return ",".join(broker.bootstrap for broker in self.brokers.values())

    def add(self, settings=None):
        """One more broker, not yet started."""
        return self.adopt(
            self._start_broker({"node.id": len(self.brokers) + 1}, started=False), settings
        )

    def adopt(self, broker, settings=None):
        node, urls = broker.node_id, [each.url for each in self.etcd.members]
        if self.links:
            ports = [self.links.relay(each.node, each.port, node) for each in self.etcd.members]
            urls = [f"{LOOPBACK}:{port}" for port in ports]
            inner = free_port()
            relayed = self.links.relay(node, inner)
            outer = f"PLAINTEXT://{broker.bootstrap}"
            broker.settings |= {
                "listeners": f"{outer},INNER://{LOOPBACK}:{inner}",
                "advertised.listeners": f"{outer},INNER://{LOOPBACK}:{relayed}",
                "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,INNER:PLAINTEXT",
                "inter.broker.listener.name": "INNER",
            }
        broker.settings["cordwood.etcd.endpoints"] = ",".join(urls)
        broker.settings |= self._settings | (settings or {})
        self.brokers[node] = broker
        return broker

    def start(self, *nodes):
        """These brokers, or all that are not running, at once."""
        stopped = [self.brokers[n] for n in nodes or self.brokers if not self.brokers[n].running]
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda broker: broker.start(), stopped))

    def controller(self):
        """Its node id, or None."""
        return self.etcd.rows("controller").get("id", [None])[0]

    def registered(self):
        """How many brokers etcd has. A broker's Metadata may be stale, and always has itself."""
        return len(self.etcd.rows("brokers"))

    def isolate(self, node):
        """Cut it off from etcd and from the other brokers, but not from clients."""
        self.cut_from_etcd(node)
        self.links.cut(*((node, other) for other in self.brokers if other != node))

    def cut_from_etcd(self, *nodes):
        self.links.cut(*((node, each.node) for node in nodes for each in self.etcd.members))

    def wipe(self, node):
        self.brokers[node].kill()
        shutil.rmtree(self.brokers[node].data_dir)

    def create_topic(self, *assignment, config=None):
        """A partition on each list of replicas, the first of which leads."""
        topic = new_topic(unique_name(), -1, config, -1)
        topic.assignments = [
            CreatableReplicaAssignment(index, list(replicas))
            for index, replicas in enumerate(assignment)
        ]
        with self.brokers[assignment[0][0]].connect() as client:
            succeeded(client.try_create_topic(topic))
        for index, replicas in enumerate(assignment):
            for node in replicas:
                if self.brokers[node].running:
                    self.wait_for(topic.name, index, seen_by=node, leader=replicas[0])
        return topic.name

    def partitions(self, topic, seen_by=None):
        """The Metadata of a topic's partitions, from that broker or any running one."""
        node = seen_by or next(n for n, broker in self.brokers.items() if broker.running)
        with self.brokers[node].connect() as client:
            return client.metadata([topic]).topics[0].partitions

    def wait_for(self, topic, index=0, *, seen_by=None, leader=None, in_sync=None, replicas=None):
        """Wait until a partition is as described, and return its Metadata."""

        def described():
            for found in self.partitions(topic, seen_by)[index : index + 1]:
                if (
                    leader in (None, found.leader_id)
                    and in_sync in (None, set(found.isr_nodes))
                    and replicas in (None, found.replica_nodes)
                ):
                    return found
            return None

        return wait_until(described, f"{topic}-{index} to have {leader=}, {in_sync=}, {replicas=}")

    def stored(self, node, topic, index=0):
        """A replica's segments, joined."""
        return stored_bytes(self.brokers[node].partition_dir(topic, index))

    def wait_for_agreement(self, topic, index=0, nodes=None):
        def agree():
            return len({self.stored(node, topic, index) for node in nodes or self.brokers}) == 1

        wait_until(agree, f"the replicas of {topic}-{index} to hold the same bytes")


@contextmanager
def running_cluster(start_broker, home, size=3, settings=None, **options):
    """`start_broker` is a starter's function, which also ends the brokers."""
    cluster = Cluster(start_broker, home, settings, **options)
    try:
        cluster.etcd.start()
        for _ in range(size):
            cluster.add()
        cluster.start()
        for broker in cluster.brokers.values():
            with broker.connect() as client:
                wait_until(lambda: len(client.metadata([]).brokers) == size, "all to register")
        yield cluster
    finally:
        for broker in cluster.brokers.values():
            broker.kill()
        cluster.etcd.kill()
        if cluster.links:
            cluster.links.close()
