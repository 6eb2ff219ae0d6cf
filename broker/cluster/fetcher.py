"""Copies, from one leader, all the partitions that it leads and this broker follows."""

import asyncio
from contextlib import suppress
from time import monotonic

from broker.cleanup.erasing import owes_erase
from broker.client.connection import Connection, Unreachable
from broker.cluster import follower
from broker.cluster.peers import Peers
from broker.cluster.producer_state import ProducerStateCopier
from broker.replicas.fetch_sessions import MAX_EPOCH, NO_SESSION, OPENING_EPOCH
from broker.replicas.partition import Partition
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.runtime.workers import wait_at_most
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import (
    FetchPartition,
    FetchRequest,
    FetchResponse,
    FetchTopic,
    ForgottenTopic,
    PartitionData,
    ReplicaState,
)
from protocol.messages.list_offsets import (
    ListOffsetsPartition,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopic,
)

EARLIEST = -2
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.01, 1.0
# The leader and the follower heard of a change at different moments.
_PASSING = (
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.UNKNOWN_LEADER_EPOCH,
    ErrorCode.FENCED_LEADER_EPOCH,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.REPLICA_NOT_AVAILABLE,
)

Key = tuple[bytes, int]


class Fetcher:
    def __init__(self, leader: int, identity: ReplicaState, services: Services, peers: Peers):
        self._leader, self._identity = leader, identity
        self._services, self._peers = services, peers
        self._following: dict[Partition, int] = {}  # with the leader epoch
        self._stale: set[Partition] = set()  # the leader's session is not up to date on these
        self._retry_at: dict[Partition, float] = {}  # after an error, until when
        self._pauses: dict[Partition, float] = {}
        self._in_session: dict[Key, tuple[Partition, FetchPartition]] = {}
        self._session_id, self._session_epoch = NO_SESSION, OPENING_EPOCH
        self._connection: Connection | None = None
        self._waiting_on_leader = False
        self._changed = asyncio.Event()
        self._producers = ProducerStateCopier(identity.replica_id, leader, peers, services.workers)
        self._log = RateLimitedLog()

    def follow(self, partitions: dict[Partition, int]) -> None:
        before, self._following = self._following, partitions
        changed = {partition for partition, _ in before.items() ^ partitions.items()}
        self._stale |= changed
        for partition in changed:
            self._retry_at.pop(partition, None)
            self._pauses.pop(partition, None)
        if changed & partitions.keys():
            self._changed.set()
            if self._connection and self._waiting_on_leader:
                self._connection.close()  # writes to a new partition should not wait out this fetch

    async def run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            self._changed.clear()
            if not self._following:
                await self._changed.wait()
                continue
            try:
                await self._fetch_until_broken()
            except Unreachable as error:
                if not self._changed.is_set():
                    self._log.warning("leader not reached", broker=self._leader, cause=str(error))
            finally:
                if self._connection:
                    self._connection.close()
            had_answers = self._session_epoch != OPENING_EPOCH
            pause = FIRST_PAUSE_SECONDS if had_answers else min(2 * pause, LONGEST_PAUSE_SECONDS)
            await wait_at_most(pause, self._changed.wait())

    async def _fetch_until_broken(self) -> None:
        self._session_epoch = OPENING_EPOCH
        self._connection = connection = await self._peers.connect(self._leader)
        withheld = self._services.partitions.withheld
        while self._following:
            self._changed.clear()
            for partition in [
                p for p in {*self._stale, *self._retry_at} if p.missing_from is not None
            ]:
                is_busy = partition.maintenance.locked() or partition in withheld
                if partition in self._following and not is_busy:
                    await follower.truncate_to_missing(partition, self._services.workers)
            request = self._next_request()
            self._waiting_on_leader = True
            try:
                response = await connection.call(request, FetchResponse, request.max_wait_ms / 1000)
            finally:
                self._waiting_on_leader = False
            self._session_id = response.session_id
            in_session = response.session_id != NO_SESSION and not response.error_code
            self._session_epoch = (
                self._session_epoch % MAX_EPOCH + 1 if in_session else OPENING_EPOCH
            )
            await self._take(response)
            if not self._in_session:  # everything is backing off, so the leader answered at once
                await wait_at_most(request.max_wait_ms / 1000, self._changed.wait())

    def _next_request(self) -> FetchRequest:
        settings, now = self._services.metadata.image.config.settings, monotonic()
        if self._session_epoch == OPENING_EPOCH:
            self._in_session, self._stale = {}, set(self._following)
        wait_ms = settings.replica_fetch_wait_max_ms
        for partition, until in list(self._retry_at.items()):
            if until <= now:
                del self._retry_at[partition]
                self._stale.add(partition)
            else:
                wait_ms = min(wait_ms, int((until - now) * 1000) + 1)
        wanted: dict[bytes, list[FetchPartition]] = {}
        forgotten: dict[bytes, list[int]] = {}
        for partition in self._stale:
            key = partition.topic_id, partition.index
            if self._is_ready(partition):
                asked = follower.next_fetch(partition, settings.replica_fetch_max_bytes)
                self._in_session[key] = partition, asked
                wanted.setdefault(partition.topic_id, []).append(asked)
            elif key in self._in_session and self._in_session[key][0] is partition:
                del self._in_session[key]
                forgotten.setdefault(partition.topic_id, []).append(partition.index)
        self._stale = set()
        return FetchRequest(
            replica_state=self._identity,
            max_wait_ms=wait_ms,
            min_bytes=1,
            max_bytes=settings.replica_fetch_response_max_bytes,
            session_id=self._session_id,
            session_epoch=self._session_epoch,
            topics=[FetchTopic("", topic_id, each) for topic_id, each in wanted.items()],
            forgotten_topics_data=[ForgottenTopic("", *each) for each in forgotten.items()],
        )

    def _is_ready(self, partition: Partition) -> bool:
        if partition not in self._following or partition in self._retry_at or not partition.online:
            return False
        throttle, bucket = self._services.quotas.follower, self._services.partitions.bucket
        # Nobody waits for a replica that is out of sync, so it need not copy a key that must go.
        if (
            partition.cutting
            or partition.owes_sync  # a fetch acknowledges all that lies before it
            or partition.missing_from is not None
            or (bucket and bucket.holds_back(partition))
            or self._producers.holds_back(partition)
            or (throttle and throttle.holds_back(partition, self._identity.replica_id))
            or (
                self._identity.replica_id not in partition.state.in_sync
                and owes_erase(self._services.metadata.image, partition, self._leader)
            )
        ):
            self._back_off(partition)
            return False
        return True

    async def _take(self, response: FetchResponse) -> None:
        unsynced, misaligned, started = [], [], False
        for topic in response.responses:
            for answer in topic.partitions:
                partition, asked = self._in_session.get(
                    (topic.topic_id, answer.partition_index), (None, None)
                )
                if partition is None or asked is None or not self._still_holds(partition, asked):
                    continue
                self._stale.add(partition)
                try:
                    if self._needs_truncation(partition, answer):
                        misaligned.append((partition, asked, answer))
                        continue
                    follower.append(partition, answer)
                except KafkaError as error:
                    self._back_off(partition, error)
                    continue
                if answer.records and (throttle := self._services.quotas.follower):
                    throttle.count(partition, self._identity.replica_id, len(answer.records))
                if self._pauses:
                    self._pauses.pop(partition, None)
                started |= partition.log.start_offset != asked.log_start_offset
                if partition.owes_sync:
                    unsynced.append(partition)
        # The next fetch acknowledges all this, so first make it as durable as the leader's.
        if unsynced:
            await asyncio.gather(*(partition.synced() for partition in unsynced))
        if started:
            with suppress(KafkaError):
                await self._services.partitions.checkpoint()
        for partition, asked, answer in misaligned:
            await self._truncate(partition, asked, answer)

    def _still_holds(self, partition: Partition, asked: FetchPartition) -> bool:
        if (
            partition.online
            and not partition.cutting
            and partition.leader_epoch == asked.current_leader_epoch
            and partition.log.end_offset == asked.fetch_offset
        ):
            return True
        self._stale.add(partition)
        return False

    def _needs_truncation(self, partition: Partition, answer: PartitionData) -> bool:
        if answer.error_code not in (ErrorCode.NONE, ErrorCode.OFFSET_OUT_OF_RANGE):
            raise KafkaError(ErrorCode(answer.error_code))
        return bool(
            answer.error_code
            or answer.diverging_epoch.end_offset >= 0
            or follower.starts_earlier(partition, answer) is not None
        )

    async def _truncate(
        self, partition: Partition, asked: FetchPartition, answer: PartitionData
    ) -> None:
        workers, offset = self._services.workers, follower.starts_earlier(partition, answer)
        if answer.error_code:
            offset = await self._leaders_start(partition, asked)
        if not self._still_holds(partition, asked):
            return
        if partition.maintenance.locked():  # the other partitions must not wait for the cleaner
            self._back_off(partition)
        elif answer.diverging_epoch.end_offset >= 0:
            await follower.cut_back(partition, answer.diverging_epoch, workers)
        elif offset is None:
            self._back_off(partition)
        else:
            producers = partition.log.producers
            await follower.restart(partition, offset, workers)
            # The leader would not serve this batch again: it begins before the leader's start.
            try:
                if answer.records and producers.by_id:
                    await follower.adopt_producers(partition, producers, workers)
                if answer.records and partition.leader_epoch == asked.current_leader_epoch:
                    follower.append(partition, answer)
            except KafkaError as error:
                self._back_off(partition, error)

    async def _leaders_start(self, partition: Partition, asked: FetchPartition) -> int | None:
        wanted = ListOffsetsPartition(partition.index, asked.current_leader_epoch, EARLIEST)
        request = ListOffsetsRequest(
            self._identity.replica_id, topics=[ListOffsetsTopic(partition.topic, [wanted])]
        )
        response = await self._peers.ask(self._leader, request, ListOffsetsResponse)
        result = response.topics[0].partitions[0]
        return None if result.error_code else result.offset

    def _back_off(self, partition: Partition, error: KafkaError | None = None) -> None:
        pause = self._pauses.get(partition, FIRST_PAUSE_SECONDS)
        self._pauses[partition] = min(2 * pause, LONGEST_PAUSE_SECONDS)
        self._retry_at[partition] = monotonic() + pause
        if error and error.code not in _PASSING:
            self._log.warning("partition not copied", partition=partition.name, cause=str(error))
