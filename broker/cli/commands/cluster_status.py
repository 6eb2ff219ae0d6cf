"""`cordwood cluster status`."""

import asyncio

import click
from msgspec import Struct

from broker.cleanup.explain.wording import size_text
from broker.cli.clients import cluster_calls
from broker.cli.clients.client import Client, address_text
from broker.cli.clients.cluster_calls import Cluster, Partition
from broker.cli.clients.kafka import kafka_options
from broker.cli.output import Failure, counted, joined, json_option, print_json, print_table, say
from broker.metadata.topics import RESERVED_NAME
from protocol.errors import KafkaError
from protocol.messages.describe_cluster import DescribeClusterRequest, Unwell
from protocol.messages.describe_quorum import DescribeQuorumRequest, PartitionData, TopicData

PATIENCE_SECONDS = 5
MOST_ROWS = 20
_IN_THE_TABLES = ("leaderless", "under_replicated")


class Disk(Struct):
    path: str
    log_bytes: int
    free_bytes: int | None


class Broker(Struct):
    id: int
    address: str | None
    rack: str | None
    state: str  # running, stopped or unreachable
    leads: int
    replicas: int
    disks: list[Disk] = []
    etcd: str | None = None  # up or down, as it sees it
    unwell: list[Unwell] = []


@click.command()
@json_option
@kafka_options
async def status(client: Client, as_json: bool) -> None:
    """Show the brokers, the controller, etcd, the disks, and partitions that need attention.

    \b
    Example:
      cordwood cluster status
    """
    cluster = await cluster_calls.describe(client)
    brokers = await asyncio.gather(*(_broker(client, cluster, each) for each in cluster.brokers))
    controller = await _controller(client)
    partitions = cluster.partitions.values()
    led = [each for each in partitions if each.leader in cluster.running]
    attention = {
        "leaderless": [each for each in partitions if each.leader not in cluster.running],
        "under_replicated": [p for p in led if len(p.in_sync) < len(p.replicas) - len(p.adding)],
        "moving": [each for each in partitions if each.is_moving],
    }
    if as_json:
        whole = {"id": cluster.id, "controller": controller, "partitions": len(partitions)}
        print_json(whole | {"etcd": _etcd(brokers), "brokers": brokers} | attention)
        return
    facts = [f"{len(cluster.running)} of {counted(len(brokers), 'broker')} running"]
    facts.append("no controller" if controller is None else f"controller {controller}")
    facts += [f"etcd {etcd}"] if (etcd := _etcd(brokers)) else []
    say(f"Cluster {cluster.id}: {', '.join(facts)}", bold=True)
    _print_brokers(brokers)
    say()
    counts = (f"{len(found)} {kind.replace('_', '-')}" for kind, found in attention.items())
    say(f"{counted(len(partitions), 'partition')}: {', '.join(counts)}", bold=True)
    _print_partitions(attention)
    for broker in brokers:
        for reason in broker.unwell:
            if reason.kind not in _IN_THE_TABLES:
                say(f"Broker {broker.id}: {reason.text}")


async def _broker(client: Client, cluster: Cluster, node_id: int) -> Broker:
    address, partitions = cluster.running.get(node_id), cluster.partitions.values()
    broker = Broker(
        node_id,
        address_text(address) if address else None,
        cluster.brokers[node_id].rack,
        "running" if address else "stopped",
        leads=sum(each.leader == node_id for each in partitions),
        replicas=sum(node_id in each.replicas for each in partitions),
    )
    if not address:
        return broker
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            described = await client.call(DescribeClusterRequest(include_health=True), address)
            directories = await cluster_calls.log_dirs(client, address)
    except (Failure, TimeoutError) as error:
        broker.state = "unreachable"
        broker.unwell = [Unwell("unreachable", str(error) or "It does not answer.")]
        return broker
    broker.unwell = described.unwell
    if described.uses_etcd:
        broker.etcd = "down" if any(r.kind.startswith("etcd") for r in broker.unwell) else "up"
    for each in directories:
        size = sum(p.partition_size for topic in each.topics for p in topic.partitions)
        free = each.usable_bytes if each.usable_bytes >= 0 else None
        broker.disks.append(Disk(each.log_dir, size, free))
    return broker


async def _controller(client: Client) -> int | None:
    """Metadata names whichever broker takes admin requests, which any does."""
    try:
        request = DescribeQuorumRequest([TopicData(RESERVED_NAME, [PartitionData(0)])])
        topics = (await client.call(request)).topics
    except KafkaError:
        return None
    return next((p.leader_id for t in topics for p in t.partitions if not p.error_code), None)


def _etcd(brokers: list[Broker]) -> str | None:
    seen = {each.etcd for each in brokers if each.etcd}
    return "down for some" if len(seen) > 1 else next(iter(seen), None)


def _print_brokers(brokers: list[Broker]) -> None:
    print_table(
        [">broker", "address", "rack", "state", ">leads", ">replicas", ">logs", ">free"],
        (
            (
                *(each.id, each.address, each.rack, each.state, each.leads, each.replicas),
                [size_text(disk.log_bytes) for disk in each.disks] or None,
                [d.free_bytes and size_text(d.free_bytes) for d in each.disks] or None,
            )
            for each in brokers
        ),
    )


def _print_partitions(attention: dict[str, list[Partition]]) -> None:
    rows = [
        (p.topic, p.partition, p.leader, joined(p.replicas), joined(p.in_sync) or None, kind)
        for kind, found in attention.items()
        for p in sorted(found, key=lambda each: each.topic.startswith("__"))
    ]
    if rows:
        headings = ["topic", ">partition", ">leader", "replicas", "in sync", "state"]
        print_table(headings, ((*row[:-1], row[-1].replace("_", "-")) for row in rows[:MOST_ROWS]))
    if len(rows) > MOST_ROWS:
        say(f"{len(rows) - MOST_ROWS} more are left out. --json shows them all.")
