"""The share sessions on this broker, and the share-partitions that they keep loaded."""

import asyncio
from collections.abc import Iterable
from functools import partial
from time import monotonic
from weakref import WeakValueDictionary

from broker.config.kinds import duration_ms
from broker.coordinators.share.dead_letters import DeadLetters
from broker.coordinators.share.in_flight import InFlight
from broker.coordinators.share.leaders import Leaders
from broker.coordinators.share.machine import ShareKey
from broker.coordinators.share.partition import SharePartition
from broker.coordinators.share.persister import Persister, State
from broker.coordinators.share.records import NO_OFFSET
from broker.coordinators.share.sessions import CLOSING_EPOCH, ShareSession
from broker.metadata.image import Image
from broker.replicas.partition import Partition
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError


class SharePartitions:
    def __init__(self, services: Services, persister: Persister, leaders: Leaders) -> None:
        self.stopping = False
        self._services = services
        self._persister = persister
        self._leaders = leaders
        self._dead_letters = DeadLetters(services, leaders)
        self._sessions: dict[tuple[str, str], ShareSession] = {}
        self._loaded: dict[ShareKey, SharePartition] = {}
        self._loading = WeakValueDictionary[ShareKey, asyncio.Lock]()
        services.metadata.listeners.append(self._follow_metadata)

    def open_session(self, group_id: str, member_id: str) -> ShareSession:
        """It replaces the member's earlier one, whose locks stay."""
        settings = self._services.metadata.image.config.settings
        if earlier := self._sessions.get((group_id, member_id)):
            self._end(earlier)
        elif len(self._sessions) >= settings.group_share_max_share_sessions:
            message = "The broker has group.share.max.share.sessions already."
            raise KafkaError(ErrorCode.SHARE_SESSION_LIMIT_REACHED, message)
        session = self._sessions[group_id, member_id] = ShareSession(group_id, member_id)
        return session

    def continue_session(self, group_id: str, member_id: str, epoch: int) -> ShareSession:
        if not (session := self._sessions.get((group_id, member_id))):
            raise KafkaError(ErrorCode.SHARE_SESSION_NOT_FOUND)
        if epoch not in (session.epoch, CLOSING_EPOCH):
            raise KafkaError(ErrorCode.INVALID_SHARE_SESSION_EPOCH)
        session.advance()
        return session

    def close_session(self, session: ShareSession) -> None:
        """Whatever its member still holds has failed, unless it is this broker that is leaving."""
        if not session.closed:
            for each in [] if self.stopping else list(self._loaded.values()):
                if each.key.group_id == session.group_id:
                    each.release(session.member_id)
            self._end(session)

    def forget(self, session: ShareSession, keys: Iterable[ShareKey]) -> None:
        for key in keys:
            session.keys.pop(key, None)
            if loaded := self._loaded.get(key):
                loaded.members.discard(session.member_id)
                loaded.tick()

    def lead(self, key: ShareKey) -> Partition:
        topic = self._services.metadata.image.topics_by_id.get(key.topic_id)
        if topic is None:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
        return self._services.partitions.lead(topic.name, key.partition)

    def get(self, key: ShareKey) -> SharePartition | None:
        loaded = self._loaded.get(key)
        return loaded if loaded and loaded.is_current else None

    async def join(self, session: ShareSession, key: ShareKey) -> None:
        """Loads the share-partition, and keeps it loaded for the session."""
        async with self._loading.setdefault(key, asyncio.Lock()):
            if loaded := self.get(key):  # perhaps only by members that have timed out
                await loaded.close_if_taken_away()
            loaded = self.get(key) or await self._load(key)
            if key in session.keys:
                loaded.members.add(session.member_id)
            loaded.tick()
            await loaded.stored(monotonic())  # a start at the log's end must not move after a crash

    async def _load(self, key: ShareKey) -> SharePartition:
        partition = self.lead(key)
        term = partition.term
        if partition.high_watermark_lags:
            raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        state = await self._persister.read(key, partition.leader_epoch)
        in_flight = await self.restore(key, partition, state)
        if partition.term != term:
            raise partition.refusal()
        if earlier := self._loaded.get(key):
            earlier.close()
        parts = self._services, self._persister, self._dead_letters
        loaded = SharePartition(key, partition, state.state_epoch, in_flight, *parts)
        self._loaded[key], loaded.on_close = loaded, partial(self._loaded.pop, key)
        return loaded

    async def restore(self, key: ShareKey, partition: Partition, state: State) -> InFlight:
        if state.start_offset == NO_OFFSET:
            in_flight = InFlight(await self._first_offset(key.group_id, partition))
            in_flight.changes += 1
            return in_flight
        in_flight = InFlight(state.start_offset, state.state_batches, state.dead_count)
        # If the log has lost its tail since, other records may have taken those offsets.
        if (end := partition.log.end_of_epoch(state.written_in_epoch)[1]) >= 0:
            in_flight.fit(0, end)
        return in_flight

    async def _first_offset(self, group_id: str, partition: Partition) -> int:
        """Where a group that is new to the partition would start now."""
        services, log = self._services, partition.log
        config = services.metadata.image.group_config(group_id)
        reset, _, duration = config["share.auto.offset.reset"].partition(":")
        if reset == "earliest":
            return log.start_offset
        end = log.high_watermark
        if duration:
            since_ms = max(services.clock.now_ms() - duration_ms(duration), 0)
            found = await self._leaders.find_time(partition, since_ms)
            return found[0] if found else end
        return end

    def _end(self, session: ShareSession) -> None:
        session.closed = True
        session.on_end()
        session.news.set()
        del self._sessions[session.group_id, session.member_id]
        self.forget(session, list(session.keys))

    def _follow_metadata(self, previous: Image, image: Image) -> None:
        """Leaders, settings and the clock of tests all move with it."""
        if self._loaded:
            asyncio.get_running_loop().call_soon(self._look_again)

    def _look_again(self) -> None:
        for loaded in list(self._loaded.values()):
            loaded.configure()
            loaded.tick()
