"""How far a share group has come in a partition, which only the partition's leader fully knows."""

import asyncio
from collections.abc import Iterable
from typing import TypeAlias

from broker.coordinators.share.coordinator import ShareCoordinator
from broker.coordinators.share.in_flight import ACQUIRED, ARCHIVING, AVAILABLE
from broker.coordinators.share.machine import ShareKey
from broker.coordinators.share.records import NO_OFFSET
from broker.replicas.partition import Partition
from protocol.errors import KafkaError, raise_if
from protocol.messages import describe_share_group_offsets as messages

UNKNOWN = -1

Backlog: TypeAlias = messages.DescribeShareGroupOffsetsResponsePartition


async def backlogs(shares: ShareCoordinator, keys: Iterable[ShareKey]) -> list[Backlog]:
    """Where the leader cannot be asked, only the start offset is known."""

    async def backlog(key: ShareKey) -> Backlog:
        try:
            try:
                return await _ask_leader(shares, key)
            except KafkaError:
                return Backlog(key.partition, (await shares.persister.look(key)).start_offset)
        except KafkaError as error:
            return Backlog(key.partition, NO_OFFSET, 0, UNKNOWN, error.code, error.message)

    return await asyncio.gather(*map(backlog, keys))


async def measure(shares: ShareCoordinator, key: ShareKey) -> Backlog:
    """On the leader. A group that has yet to fetch has no lag, but records may be waiting.

    The start offset is the stored one, so the group is done for good with all below it.
    """
    partition, state = shares.partitions.lead(key), await shares.persister.look(key)
    loaded, log = shares.partitions.get(key), partition.log
    if loaded and loaded.state_epoch == state.state_epoch:
        in_flight = loaded.in_flight
    else:
        in_flight = await shares.partitions.restore(key, partition, state)

    backlog = Backlog(key.partition, NO_OFFSET, dead=in_flight.dead_count)
    backlog.waiting = max(log.high_watermark - max(in_flight.end, log.start_offset), 0)
    now_ms = shares.services.clock.now_ms()
    for span in in_flight.spans:
        count = max(span.end - max(span.first, log.start_offset), 0)
        if span.state in (ACQUIRED, ARCHIVING):
            backlog.in_flight += count
        elif span.state is AVAILABLE and span.until_ms > now_ms:
            backlog.backing_off += count
        else:
            backlog.waiting += count
    unfinished = backlog.waiting + backlog.in_flight + backlog.backing_off
    if state.start_offset != NO_OFFSET:
        backlog.start_offset, backlog.lag = min(state.start_offset, in_flight.start), unfinished
    if unfinished:
        backlog.oldest_age_ms = await _age_ms(shares, partition, in_flight.start)
    return backlog


async def _age_ms(shares: ShareCoordinator, partition: Partition, offset: int) -> int:
    """Of the first record from `offset` on."""
    found = await shares.leaders.find_time(partition, 0, offset)
    return max(shares.services.clock.now_ms() - found[1], 0) if found else UNKNOWN


async def _ask_leader(shares: ShareCoordinator, key: ShareKey) -> Backlog:
    image = shares.services.metadata.image
    topic = image.topics_by_id.get(key.topic_id)
    state = topic and image.partition_state(topic.name, key.partition)
    if not topic or not state or shares.leaders.is_local(state.leader):
        return await measure(shares, key)
    wanted = messages.DescribeShareGroupOffsetsRequestTopic(topic.name, [key.partition])
    group = messages.DescribeShareGroupOffsetsRequestGroup(key.group_id, [wanted])
    request = messages.DescribeShareGroupOffsetsRequest([group], detailed=True, of_leader=True)
    kind = messages.DescribeShareGroupOffsetsResponse
    (answer,) = (await shares.leaders.ask(state.leader, request, kind)).groups
    raise_if(answer.error_code)
    backlog = answer.topics[0].partitions[0]
    raise_if(backlog.error_code)
    return backlog
