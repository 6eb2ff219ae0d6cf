"""Sorts partitions by the broker that leads them, and by topic, as requests need them."""

from collections import defaultdict
from collections.abc import Iterable

from broker.cli.clients.client import Address, Client
from protocol.errors import ErrorCode

Place = tuple[str, int]  # a topic and a partition

# The broker did nothing, and another may lead by now.
LEADER_CHANGING = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.OFFSET_NOT_AVAILABLE,
)


async def by_leader(client: Client, places: Iterable[Place]) -> dict[Address, list[Place]]:
    """Leaves out those that have none."""
    wanted = set(places)
    metadata = await client.metadata(sorted({topic for topic, _ in wanted}))
    addresses = {each.node_id: (each.host, each.port) for each in metadata.brokers}
    led = defaultdict(list)
    for topic in metadata.topics:
        for each in topic.partitions:
            place = topic.name or "", each.partition_index
            if place in wanted and each.leader_id in addresses:
                led[addresses[each.leader_id]].append(place)
    return led
