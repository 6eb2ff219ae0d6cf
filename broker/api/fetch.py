"""Fetch: records for consumers and followers, who may wait for them."""

import asyncio
from collections.abc import Callable

from broker.network.parking import Parked
from broker.replicas.draft import Draft
from broker.replicas.fetch_sessions import NO_SESSION, OPENING_EPOCH, FetchSession, Interest
from broker.replicas.partition import ANY_EPOCH, Partition
from broker.replicas.reading import Reading, divergence
from broker.requests.context import Call, Handled
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import (
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    PartitionData,
)

FIRST_VERSION_WITH_STORAGE_ERROR = 6
FIRST_VERSION_WITH_IDS = 13


def handle(request: FetchRequest, call: Call) -> Handled:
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
        fetch.read()
        if fetch.reading.prefetches:
            return _after_prefetching(fetch, call)
        if fetch.should_wait():
            return fetch
        response = fetch.respond()
    except Exception:
        fetch.end()
        raise
    fetch.end()
    return response


async def _after_prefetching(fetch: "_Fetch", call: Call) -> FetchResponse:
    try:
        jobs = fetch.reading.prefetches
        # What fails here fails again in the read, which knows what to do about it.
        await asyncio.gather(*map(call.node.workers.run, jobs), return_exceptions=True)
        fetch.reading.start_over()
        fetch.read()
        return await fetch.result() if fetch.should_wait() else fetch.respond()
    finally:
        fetch.end()


class _Fetch(Parked[FetchResponse]):
    __slots__ = (
        "_call",
        "_draft",
        "_epoch",
        "_patient",
        "_replica",
        "_request",
        "_session",
        "_timer",
        "_wake",
        "reading",
    )

    def __init__(self, request: FetchRequest, call: Call, session: FetchSession) -> None:
        self._request = request
        self._call = call
        self._session = session
        self._epoch = session.epoch
        self._replica = max(request.replica_id, request.replica_state.replica_id)
        self.reading = Reading(request, call.node.config.settings.fetch_max_bytes, self._replica)
        self._patient = request.max_wait_ms > 0
        self._draft: Draft | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._wake: Callable[[], None] | None = None

    def read(self) -> None:
        reading, due = self.reading, self._session.due
        for interest in [*due]:
            caught_up = reading.take(interest, self._find)
            if partition := interest.partition:
                interest.watch(partition.watchers if self._replica < 0 else partition.end_watchers)
            if caught_up and _bounds(reading.answers[-1][1]) == interest.told:
                reading.answers.pop()
                del due[interest]

    def should_wait(self) -> bool:
        return (
            self.reading.size < self._request.min_bytes
            and self._patient
            and not self.reading.urgent
            and bool(self._session.interests)
            and self._session.epoch == self._epoch
            and not self._call.session.closed
        )

    def begin(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._wait()
        seconds = self._request.max_wait_ms / 1000
        self._timer = asyncio.get_running_loop().call_later(seconds, self._give_up)
        self._call.session.on_close.add(self._give_up)
        self._call.node.fetch_sessions.waiting.add(self._give_up)

    def poll(self) -> FetchResponse | None:
        news, draft = self._session.only_news, self._draft
        if news is not None and draft is not None and (response := draft.complete(news)):
            return response
        self.read()
        if self.should_wait():
            self._wait()
            return None
        return self.respond()

    def _wait(self) -> None:
        reading, session = self.reading, self._session
        self._draft = None
        # A follower's progress, and a reader's rights, are looked at again when it wakes.
        needs_checks = self._replica >= 0 or self._call.node.authorizer is not None
        if session.id == NO_SESSION and not (reading.size or needs_checks):
            self._draft = Draft(reading, self.respond(), self._request.min_bytes)
        reading.start_over()
        session.on_news, session.only_news = self._wake, None

    def end(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = self._wake = None
            self._call.session.on_close.discard(self._give_up)
            self._call.node.fetch_sessions.waiting.discard(self._give_up)
        if self._session.id == NO_SESSION:
            self._session.close()

    def _give_up(self) -> None:
        self._patient = False
        self._session.wake()

    def respond(self) -> FetchResponse:
        session, incremental = self._session, self._epoch != OPENING_EPOCH
        topics: list[FetchableTopicResponse] = []
        for interest, answer in self.reading.answers:
            if session.id != NO_SESSION and session.epoch == self._epoch:
                told = _bounds(answer)
                has_news = answer.error_code or answer.records or answer.diverging_epoch.epoch >= 0
                if incremental and told == interest.told and not has_news:
                    continue
                # A reader that has diverged ignores the bounds.
                interest.told = None if answer.diverging_epoch.end_offset >= 0 else told
                if answer.records:  # the others come first next time
                    session.due[interest] = session.due.pop(interest)
            if (
                self._call.version < FIRST_VERSION_WITH_STORAGE_ERROR
                and answer.error_code == ErrorCode.KAFKA_STORAGE_ERROR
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
        if call.node.authorizer:
            self._authorize(name)
        epoch = asked.current_leader_epoch
        partition = call.node.partitions.lead(name, index, epoch if epoch >= 0 else ANY_EPOCH)
        interest.partition = partition
        if self._replica >= 0:
            self._note_follower(partition, interest)
        return partition

    def _authorize(self, topic: str) -> None:
        if self._replica < 0:
            self._call.require(Operation.READ, Resource.TOPIC, topic)
        elif not self._call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER):
            raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)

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


def _bounds(answer: PartitionData) -> tuple[int, int, int]:
    return answer.high_watermark, answer.last_stable_offset, answer.log_start_offset
