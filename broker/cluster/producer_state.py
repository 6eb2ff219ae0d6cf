"""Copies the leader's producer state to a replica whose log starts after offset 0.

The records that are left do not show producers whose writes have expired. Without this, such a
replica would, as a leader, take their retries for new records, and refuse their next transactions.
"""

import asyncio
from weakref import WeakKeyDictionary

from broker.client.connection import Unreachable
from broker.cluster import follower
from broker.cluster.peers import Peers
from broker.replicas.partition import Partition
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.workers import Workers
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_producers import (
    DescribeProducersRequest,
    DescribeProducersResponse,
    TopicRequest,
)
from storage.log.producers import Producers
from storage.log.snapshots import parse_snapshot

REPLAY_SECONDS = 300  # the leader may have to read a whole segment


class ProducerStateCopier:
    def __init__(self, node_id: int, leader: int, peers: Peers, workers: Workers) -> None:
        self._node_id, self._leader = node_id, leader
        self._peers, self._workers = peers, workers
        self._copying: set[Partition] = set()
        self._copied_at = WeakKeyDictionary[Partition, int]()
        self._one_at_a_time = asyncio.Lock()
        self._log = RateLimitedLog()

    def holds_back(self, partition: Partition) -> bool:
        """Whether the partition must wait for the copy, which this starts.

        It goes by the log alone, so a crash between emptying the log and the copy changes nothing.
        """
        if partition in self._copying:
            return True
        log = partition.log
        if self._node_id in partition.state.in_sync or log.producers.by_id or log.size:
            return False
        if log.end_offset in (0, self._copied_at.get(partition)):
            return False
        self._copying.add(partition)
        self._workers.spawn(self._copy(partition, partition.leader_epoch, log.end_offset))
        return True

    async def _copy(self, partition: Partition, epoch: int, offset: int) -> None:
        try:
            async with self._one_at_a_time:
                producers = await self._ask(partition, offset)
            if producers.by_id and partition.leader_epoch == epoch:
                await follower.adopt_producers(partition, producers, self._workers)
            if partition.leader_epoch == epoch:
                self._copied_at[partition] = offset
        except (Unreachable, KafkaError) as error:
            self._log.warning("producers not copied", partition=partition.name, cause=str(error))
        finally:
            self._copying.remove(partition)

    async def _ask(self, partition: Partition, offset: int) -> Producers:
        asked = TopicRequest(partition.topic, [partition.index], snapshot_offset=offset)
        request = DescribeProducersRequest([asked])
        reply = await self._peers.ask(
            self._leader, request, DescribeProducersResponse, REPLAY_SECONDS
        )
        (found,) = reply.topics[0].partitions
        # If the leader's start has moved on, the next fetch shows that, and we ask again.
        if found.error_code not in (ErrorCode.NONE, ErrorCode.OFFSET_OUT_OF_RANGE):
            raise KafkaError(ErrorCode(found.error_code), found.error_message)
        # A leader of an earlier release sends no snapshot.
        if producers := parse_snapshot(found.snapshot) if found.snapshot else Producers():
            return producers
        raise KafkaError(ErrorCode.CORRUPT_MESSAGE, "The leader's snapshot is damaged.")
