"""Asks other brokers for the ends of the partitions that they lead, so that lag is complete."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from broker.client.connection import Unreachable
from broker.cluster.peers import Peers
from broker.replicas.ends import End, Ends, Wanted
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.services import Services
from protocol.errors import ErrorCode
from protocol.messages.describe_ends import DescribeEndsRequest, DescribeEndsResponse, ReadPartition
from protocol.topic_partition import TopicPartition

ENTRIES_PER_REQUEST = 2000  # partitions and offsets
PATIENCE_SECONDS = 2.0  # for each request, so that a leader that hangs fails no scrape


class ClusterEnds(Ends):
    def __init__(self, services: Services, peers: Peers) -> None:
        super().__init__(services.partitions, services.workers)
        self._metadata, self._peers = services.metadata, peers
        self._log = RateLimitedLog()

    async def find(self, wanted: Wanted) -> dict[TopicPartition, End]:
        """Leaves out partitions whose leader does not answer."""
        image = self._metadata.image
        by_leader = defaultdict[int, list[TopicPartition]](list)
        for place in wanted:
            if (state := image.partition_state(*place)) and state.leader in image.brokers:
                by_leader[state.leader].append(place)
        by_leader.pop(self._partitions.node_id, None)
        answers = await asyncio.gather(
            super().find(wanted),
            *(self._ask(leader, _requests(wanted, places)) for leader, places in by_leader.items()),
        )
        return {place: end for each in answers for place, end in each.items()}

    async def _ask(
        self, leader: int, requests: Iterator[DescribeEndsRequest]
    ) -> Mapping[TopicPartition, End]:
        found: dict[TopicPartition, End] = {}
        with suppress(Unreachable, TimeoutError):
            for request in requests:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    response = await self._peers.ask(leader, request, DescribeEndsResponse)
                if code := response.error_code:
                    self._log.warning("lag unknown", broker=leader, cause=ErrorCode(code).name)
                for each in response.partitions:
                    end = found.setdefault(TopicPartition(each.topic, each.index), End(0, 0, {}))
                    end.start_offset, end.high_watermark = each.start_offset, each.high_watermark
                    end.timestamps.update(zip(each.offsets, each.timestamps, strict=False))
        return found


def _requests(wanted: Wanted, places: list[TopicPartition]) -> Iterator[DescribeEndsRequest]:
    request, entries = DescribeEndsRequest(), 0
    for place in places:
        offsets = sorted(wanted[place])
        for start in range(0, len(offsets) or 1, ENTRIES_PER_REQUEST):
            some = offsets[start : start + ENTRIES_PER_REQUEST]
            request.partitions.append(ReadPartition(*place, some))
            if (entries := entries + 1 + len(some)) >= ENTRIES_PER_REQUEST:
                yield request
                request, entries = DescribeEndsRequest(), 0
    if entries:
        yield request
