"""A Fetch request: reads its partitions, and if that gives too little, reads again on each news."""

import asyncio
from functools import partial

from broker.replicas.fetch_sessions import NO_SESSION, OPENING_EPOCH, FetchSession, Interest
from broker.replicas.partition import ANY_EPOCH, Partition
from broker.replicas.reading import Reading, divergence
from broker.requests.context import Call
from broker.requests.delayed import Delayed, Outcome
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import (
    FetchableTopicResponse,
    FetchRequest,
    FetchResponse,
    PartitionData,
)

FIRST_VERSION_WITH_STORAGE_ERROR = 6
DOWNLOAD_WAIT_MS = 500  # for tiered records, as in Kafka, even if the reader wants no wait
# A reader that asks for no bytes takes an empty reply for the end. It gets records or an error.
LONG_DOWNLOAD_WAIT_MS = 5_000


class DelayedFetch(Delayed):
    def __init__(self, request: FetchRequest, call: Call, session: FetchSession) -> None:
        super().__init__()
        self._request = request
        self._call = call
        self._session = session
        self._epoch = session.epoch
        self._replica = max(request.replica_id, request.replica_state.replica_id)
        self._reading = Reading(request, call.parts.config.settings.fetch_max_bytes, self._replica)
        if self._replica < 0:
            if call.throttle:
                self._reading.holds_back = call.throttle.holds_back
        elif leader := call.parts.quotas.leader:
            self._reading.holds_back = partial(leader.holds_back, follower=self._replica)
        self._patient = request.max_wait_ms > 0
        self._waits = False

    def attempt(self) -> FetchResponse | None:
        """None if it waits, for records or for the disk. It then completes by itself."""
        try:
            self._read()
            if self._reading.downloads and not self._waits:
                self._patient = True
            if jobs := self._reading.prefetches:
                # What fails there fails again in the read, which knows what to do about it.
                reads = asyncio.gather(
                    *map(self._call.parts.workers.run, jobs), return_exceptions=True
                )
                reads.add_done_callback(self._attempt_again)
            elif self._should_wait():
                self._wait()
            else:
                response = self._respond()
                self._end()
                return response
        except Exception:
            self._end()
            raise
        self._reading.start_over()
        return None

    def expire(self) -> None:
        self._patient = False
        self._reading.refuses_downloads = not self._request.min_bytes
        if self._session.on_news == self._wake:
            self._session.wake()

    def _wake(self) -> None:
        """Not at once: whoever has the news may have more of it in this turn."""
        asyncio.get_running_loop().call_soon(self._attempt_again)

    def _attempt_again(self, _reads: object = None) -> None:
        outcome: Outcome
        try:
            outcome = self.attempt()
        except Exception as error:
            outcome = error
        if outcome is not None:
            self.complete(outcome)

    def _wait(self) -> None:
        self._session.on_news = self._wake
        if not self._waits:
            self._waits = True
            least_ms = 0
            if self._reading.downloads:
                least_ms = DOWNLOAD_WAIT_MS if self._request.min_bytes else LONG_DOWNLOAD_WAIT_MS
            self.expire_after(max(self._request.max_wait_ms, least_ms) / 1000)
            self._call.session.on_close.add(self.expire)
            self._call.parts.fetch_sessions.waiting.add(self.expire)

    def _end(self) -> None:
        if self._waits:
            self._call.session.on_close.discard(self.expire)
            self._call.parts.fetch_sessions.waiting.discard(self.expire)
        if self._session.id == NO_SESSION:
            self._session.close()

    def _read(self) -> None:
        reading, due = self._reading, self._session.due
        for interest in [*due]:
            caught_up = reading.take(interest, self._find)
            if partition := interest.partition:
                interest.watch(partition.watchers if self._replica < 0 else partition.end_watchers)
            if caught_up and _bounds(reading.answers[-1][1]) == interest.told:
                reading.answers.pop()
                del due[interest]

    def _should_wait(self) -> bool:
        return (
            self._reading.size < (self._request.min_bytes or bool(self._reading.downloads))
            and self._patient
            and not self._reading.urgent
            and bool(self._session.interests)
            and self._session.epoch == self._epoch
            and not self._call.session.closed
        )

    def _respond(self) -> FetchResponse:
        session, incremental = self._session, self._epoch != OPENING_EPOCH
        if self._replica >= 0 and (leader := self._call.parts.quotas.leader):
            for interest, answer in self._reading.answers:
                if answer.records and interest.partition:
                    leader.count(interest.partition, self._replica, len(answer.records))
        topics: list[FetchableTopicResponse] = []
        for interest, answer in self._reading.answers:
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
            topic = call.parts.metadata.image.topics_by_id.get(topic_id)
            if topic is None:
                raise KafkaError(ErrorCode.UNKNOWN_TOPIC_ID)
            name = topic.name
        if call.parts.authorizer:
            self._authorize(name)
        epoch = asked.current_leader_epoch
        partition = call.parts.partitions.lead(name, index, epoch if epoch >= 0 else ANY_EPOCH)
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
                self._call.parts.partitions.on_caught_up(partition)


def _bounds(answer: PartitionData) -> tuple[int, int, int]:
    return answer.high_watermark, answer.last_stable_offset, answer.log_start_offset
