"""Asks partitions' leaders for offsets."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from broker.cli.clients.client import REQUEST_MS, Client
from broker.cli.output import Failure
from protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsTopic,
)

EARLIEST, LATEST = -2, -1

Place = tuple[str, int]  # a topic and a partition


async def offsets_at(client: Client, places: Iterable[Place], timestamp: int) -> dict[Place, int]:
    """Leaves out those whose leader does not answer. -1 says that no record is that late."""
    wanted = set(places)
    metadata = await client.metadata(sorted({topic for topic, _ in wanted}))
    asked = defaultdict[int, dict[str, list[ListOffsetsPartition]]](lambda: defaultdict(list))
    for topic in metadata.topics:
        for each in topic.partitions:
            if topic.name and (topic.name, each.partition_index) in wanted:
                question = ListOffsetsPartition(each.partition_index, timestamp=timestamp)
                asked[each.leader_id][topic.name].append(question)
    found: dict[Place, int] = {}
    for broker in metadata.brokers:
        if topics := [ListOffsetsTopic(*each) for each in asked[broker.node_id].items()]:
            request = ListOffsetsRequest(-1, topics=topics, timeout_ms=REQUEST_MS)
            with suppress(Failure):
                response = await client.call(request, (broker.host, broker.port))
                found |= {
                    (topic.name, each.partition_index): each.offset
                    for topic in response.topics
                    for each in topic.partitions
                    if not each.error_code
                }
    return found
