"""The requests behind `cordwood cluster`: what is where, and moving it."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from broker.cli.clients import config_calls
from broker.cli.clients.client import REQUEST_MS, Address, Client, check
from broker.cli.clients.config_calls import BROKER, TOPIC
from broker.cli.clients.leaders import Place
from broker.metadata.balancing import Layout
from broker.metadata.topics import Replicas
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    ReassignablePartition,
    ReassignableTopic,
)
from protocol.messages.describe_cluster import DescribeClusterBroker, DescribeClusterRequest
from protocol.messages.describe_log_dirs import DescribeLogDirsRequest, DescribeLogDirsResult
from protocol.messages.elect_leaders import ElectLeadersRequest, TopicPartitions
from protocol.messages.list_partition_reassignments import (
    ListPartitionReassignmentsRequest,
    OngoingPartitionReassignment,
)
from protocol.messages.unregister_broker import UnregisterBrokerRequest
from protocol.topic_partition import by_topic

THROTTLED_RATES = [f"{side}.replication.throttled.rate" for side in ("leader", "follower")]
THROTTLED_REPLICAS = [f"{side}.replication.throttled.replicas" for side in ("leader", "follower")]


class Partition(Struct):
    topic: str
    partition: int
    leader: int | None
    replicas: list[int]
    in_sync: list[int]
    adding: list[int]  # these two during a move
    removing: list[int]

    @property
    def name(self) -> str:
        return f"{self.topic}-{self.partition}"

    @property
    def target(self) -> Replicas:
        return tuple(each for each in self.replicas if each not in self.removing)

    @property
    def is_moving(self) -> bool:
        return bool(self.adding or self.removing)


class Cluster(Struct):
    id: str
    brokers: dict[int, DescribeClusterBroker]  # the stopped ones are fenced
    partitions: dict[Place, Partition]

    @property
    def running(self) -> dict[int, Address]:
        return {n: (b.host, b.port) for n, b in self.brokers.items() if not b.is_fenced}

    @property
    def racks(self) -> dict[int, str | None]:
        """Of the running brokers."""
        return {node_id: self.brokers[node_id].rack for node_id in self.running}

    @property
    def layout(self) -> Layout:
        """As it will be when the moves that are under way have ended."""
        return {place: each.target for place, each in self.partitions.items()}


async def describe(client: Client) -> Cluster:
    await client.metadata([])  # turns to another broker if the first has stopped
    moves = await _moves(client)
    topics = (await client.metadata()).topics
    check(described := await client.call(DescribeClusterRequest(include_fenced_brokers=True)))
    brokers = {each.broker_id: each for each in described.brokers}
    partitions = {}
    for topic in topics:
        for each in topic.partitions:
            place = topic.name or "", each.partition_index
            move = moves.get(place) or OngoingPartitionReassignment(replicas=each.replica_nodes)
            partitions[place] = Partition(
                *place,
                each.leader_id if each.leader_id >= 0 else None,
                move.replicas,
                each.isr_nodes,
                move.adding_replicas,
                move.removing_replicas,
            )
            for node_id in set(move.replicas) - brokers.keys():  # an older broker leaves them out
                brokers[node_id] = DescribeClusterBroker(node_id, is_fenced=True)
    return Cluster(
        described.cluster_id, dict(sorted(brokers.items())), dict(sorted(partitions.items()))
    )


async def log_dirs(client: Client, broker: Address) -> list[DescribeLogDirsResult]:
    check(response := await client.call(DescribeLogDirsRequest(None), broker))
    return list(response.results)


async def sizes(client: Client, cluster: Cluster) -> dict[Place, int]:
    """Of each partition's largest replica."""
    found: dict[Place, int] = {}
    for broker in cluster.running.values():
        for topic in (t for each in await log_dirs(client, broker) for t in each.topics):
            for each in topic.partitions:
                place = topic.name, each.partition_index
                found[place] = max(found.get(place, 0), each.partition_size)
    return found


async def reassign(client: Client, targets: Mapping[Place, Sequence[int] | None]) -> None:
    """None cancels a move."""
    for name, indexes in by_topic(targets).items():
        wanted = [(index, targets[name, index]) for index in indexes]
        moves = [ReassignablePartition(i, None if to is None else list(to)) for i, to in wanted]
        topics = [ReassignableTopic(name, moves)]
        check(response := await client.call(AlterPartitionReassignmentsRequest(topics=topics)))
        for each in response.responses[0].partitions:
            if each.error_code != ErrorCode.NO_REASSIGNMENT_IN_PROGRESS:
                check(each)


async def elect(
    client: Client, places: Iterable[Place], *, unclean: bool = False
) -> dict[Place, KafkaError]:
    """Returns the refusals."""
    topics = [TopicPartitions(*each) for each in by_topic(places).items()]
    check(response := await client.call(ElectLeadersRequest(int(unclean), topics, REQUEST_MS)))
    refusals = {}
    for topic in response.replica_election_results:
        for each in topic.partition_result:
            try:
                check(each)
            except KafkaError as error:
                if error.code != ErrorCode.ELECTION_NOT_NEEDED:
                    refusals[topic.topic, each.partition_id] = error
    return refusals


async def throttle(client: Client, cluster: Cluster, topics: Iterable[str], rate: int) -> None:
    """A replica that is in sync is never held back, so all of a topic's can be named."""
    for node_id in cluster.running:
        rates = dict.fromkeys(THROTTLED_RATES, str(rate))
        await config_calls.alter(client, BROKER, str(node_id), rates)
    for topic in topics:
        await config_calls.alter(client, TOPIC, topic, dict.fromkeys(THROTTLED_REPLICAS, "*"))


async def lift_throttle(client: Client, cluster: Cluster) -> None:
    topics = {topic for topic, _ in cluster.partitions}
    throttled = await config_calls.topics_that_set(client, topics, THROTTLED_REPLICAS)
    for topic in throttled:
        await config_calls.alter(client, TOPIC, topic, dict.fromkeys(THROTTLED_REPLICAS))
    for node_id in cluster.running:
        await config_calls.alter(client, BROKER, str(node_id), dict.fromkeys(THROTTLED_RATES))


async def unregister(client: Client, node_id: int) -> None:
    check(await client.call(UnregisterBrokerRequest(node_id)))


async def _moves(client: Client) -> dict[Place, OngoingPartitionReassignment]:
    check(response := await client.call(ListPartitionReassignmentsRequest(REQUEST_MS)))
    return {(t.name, each.partition_index): each for t in response.topics for each in t.partitions}
