"""Fetch: records for consumers and followers, who may wait for them."""

import asyncio

from broker.api.context import Call
from broker.fetching.reading import Reading, divergence
from broker.fetching.sessions import NO_SESSION, OPENING_EPOCH, FetchSession, Interest
from broker.partitions.partition import ANY_EPOCH, Partition
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import FetchableTopicResponse, FetchRequest, FetchResponse

FIRST_VERSION_WITH_STORAGE_ERROR = 6
FIRST_VERSION_WITH_IDS = 13


async def handle(request: FetchRequest, call: Call) -> FetchResponse:
    try:
        session = call.node.fetch_sessions.session_for(
            request,
            call.session.principal,
            call.version >= FIRST_VERSION_WITH_IDS,
            call.node.config.settings.max_incremental_fetch_session_cache_slots,
        )
    except KafkaError as error:
        return FetchResponse(error_code=error.code)
    fetch = _Fetch(request, call, session)
    try:
        reading = fetch.read(may_prefetch=True)
        if jobs := reading.prefetches:
            # What fails here fails again in the read, which knows what to do about it.
            await asyncio.gather(*map(call.node.workers.run, jobs), return_exceptions=True)
            reading = fetch.read()
        if request.max_wait_ms > 0 and not fetch.is_satisfied_by(reading):
            del reading  # it may hold files open
            reading = await fetch.wait()
        return fetch.respond(reading)
    finally:
        if session.id == NO_SESSION:
            session.close()


class _Fetch:
    __slots__ = ("_call", "_epoch", "_gave_up", "_replica", "_request", "_session")

    def __init__(self, request: FetchRequest, call: Call, session: FetchSession) -> None:
        self._request = request
        self._call = call
        self._session = session
        self._epoch = session.epoch
        self._replica = max(request.replica_id, request.replica_state.replica_id)
        self._gave_up = False

    def read(self, may_prefetch: bool = False) -> Reading:
        max_bytes = self._call.node.config.settings.fetch_max_bytes
        reading = Reading(self._request, max_bytes, self._replica, may_prefetch)
        due = self._session.due
        for interest in list(due):
            caught_up = reading.take(interest, self._find)
            if partition := interest.partition:
                interest.watch(partition.watchers if self._replica < 0 else partition.end_watchers)
            answer = reading.answers[-1][1]
            bounds = answer.high_watermark, answer.last_stable_offset, answer.log_start_offset
            if caught_up and bounds == interest.told:
                reading.answers.pop()
                del due[interest]
        return reading

    def is_satisfied_by(self, reading: Reading) -> bool:
        return (
            reading.size >= self._request.min_bytes
            or reading.urgent
            or not self._session.interests
            or self._session.epoch != self._epoch
        )

    async def wait(self) -> Reading:
        session, client = self._session, self._call.session
        seconds = self._request.max_wait_ms / 1000
        timer = asyncio.get_running_loop().call_later(seconds, self._give_up)
        waiting = self._call.node.fetch_sessions.waiting
        client.on_close.add(self._give_up)
        waiting.add(self._give_up)
        try:
            while True:
                if not client.closed:
                    await session.park()
                reading = self.read()
                if self._gave_up or client.closed or self.is_satisfied_by(reading):
                    return reading
                del reading
        finally:
            timer.cancel()
            client.on_close.discard(self._give_up)
            waiting.discard(self._give_up)

    def _give_up(self) -> None:
        self._gave_up = True
        self._session.wake()

    def respond(self, reading: Reading) -> FetchResponse:
        session, topics = self._session, list[FetchableTopicResponse]()
        incremental = self._epoch != OPENING_EPOCH
        for interest, answer in reading.answers:
            if session.id != NO_SESSION and session.epoch == self._epoch:
                told = answer.high_watermark, answer.last_stable_offset, answer.log_start_offset
                has_news = answer.error_code or answer.records or answer.diverging_epoch.epoch >= 0
                if incremental and told == interest.told and not has_news:
                    continue
                # A reader that has diverged ignores the bounds.
                interest.told = None if answer.diverging_epoch.end_offset >= 0 else told
                if answer.records:  # the others come first next time
                    session.due[interest] = session.due.pop(interest)
            if (
                answer.error_code == ErrorCode.KAFKA_STORAGE_ERROR
                and self._call.version < FIRST_VERSION_WITH_STORAGE_ERROR
            ):
                answer.error_code = ErrorCode.NOT_LEADER_OR_FOLLOWER
            name, topic_id, _ = interest.key
            if not topics or topics[-1].topic != name or topics[-1].topic_id != topic_id:
                topics.append(FetchableTopicResponse(name, topic_id, []))
            topics[-1].partitions.append(answer)
        return FetchResponse(0, 0, session.id, topics)

    def _find(self, interest: Interest) -> Partition:
        call, asked = self._call, interest.asked
        name, topic_id, index = interest.key
        if self._session.by_id:
            topic = call.node.metadata.image.topics_by_id.get(topic_id)
            if topic is None:
                raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
            name = topic.name
        if self._replica < 0:
            call.require(Operation.READ, Resource.TOPIC, name)
        elif not call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER):
            raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
        epoch = asked.current_leader_epoch
        partition = call.node.partitions.lead(name, index, epoch if epoch >= 0 else ANY_EPOCH)
        interest.partition = partition
        if self._replica >= 0:
            self._note_follower(partition, interest)
        return partition

    def _note_follower(self, partition: Partition, interest: Interest) -> None:
        asked, followers, log = interest.asked, partition.followers, partition.log
        if followers is None or self._replica not in followers.progress:
            unchecked = asked.current_leader_epoch < 0
            raise KafkaError(
                ErrorCode.NOT_LEADER_OR_FOLLOWER if unchecked else ErrorCode.UNKNOWN_LEADER_EPOCH
            )
        if log.start_offset <= asked.fetch_offset <= log.end_offset and not divergence(
            partition, asked
        ):
            incarnation = self._request.replica_state.replica_epoch
            followers.fetched(
                self._replica, incarnation, asked.log_start_offset, asked.fetch_offset
            )
            partition.advance()
            if followers.may_join(self._replica, log.high_watermark):
                self._call.node.partitions.on_caught_up(partition)
