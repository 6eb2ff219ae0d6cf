"""ShareFetch: acknowledges what a member is done with, and locks more records for it."""

import asyncio
from time import monotonic

from broker.coordinators.share.acquiring import MAX_BATCHES, Demand
from broker.coordinators.share.leaders import read_failure
from broker.coordinators.share.machine import ShareKey
from broker.coordinators.share.partition import SharePartition
from broker.coordinators.share.sessions import CLOSING_EPOCH, OPENING_EPOCH
from broker.requests.context import Call
from broker.requests.share_exchange import ShareExchange
from broker.runtime.workers import wait_at_most
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.share_fetch import (
    PartitionData,
    ShareFetchableTopicResponse,
    ShareFetchRequest,
    ShareFetchResponse,
)
from storage.segment.segment import Download

RECORD_LIMIT_MODE = 1
# They stay in the session, because the client may only be ahead of this broker's metadata.
MAX_REFUSED_PARTITIONS = 10_000
_UNKNOWN = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID)


async def handle(request: ShareFetchRequest, call: Call) -> ShareFetchResponse:
    try:
        fetch = _Fetch(request, call)
    except KafkaError as error:
        return ShareFetchResponse(error_code=error.code, error_message=error.message)
    return await fetch.run()


class _Fetch:
    def __init__(self, request: ShareFetchRequest, call: Call) -> None:
        self._request, self._call, self._manager = request, call, call.parts.shares.partitions
        self._exchange = ShareExchange(request, call)
        limits = request.max_bytes, request.min_bytes, request.max_records, request.max_wait_ms
        if request.is_renew_ack and any(limits):
            message = "A request that renews locks cannot ask for records, or wait."
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
        self._session = self._exchange.session()
        self._epoch = self._session.epoch
        self._answers: dict[ShareKey, PartitionData] = {}
        self._deadline = call.began + request.max_wait_ms / 1000

    async def run(self) -> ShareFetchResponse:
        request, exchange, session = self._request, self._exchange, self._session
        if not session.closed:
            session.keys |= dict.fromkeys(exchange.batches)
        for key, error in (await exchange.acknowledge()).items():
            answer = self._answer(key)
            if error:
                answer.acknowledge_error_code = error.code
                answer.acknowledge_error_message = error.message
                self._point_to_leader(key, error.code)
        for topic in request.forgotten_topics_data:
            keys = [ShareKey(session.group_id, topic.topic_id, each) for each in topic.partitions]
            self._manager.forget(session, keys)
        if request.share_session_epoch == CLOSING_EPOCH:
            self._manager.close_session(session)
        elif not request.is_renew_ack:
            for key in exchange.batches if request.share_session_epoch == OPENING_EPOCH else ():
                self._answer(key)
            await self._fetch()
        elif len(session.keys) > MAX_REFUSED_PARTITIONS:
            self._led()

        topics: dict[bytes, list[PartitionData]] = {}
        for key, answer in self._answers.items():
            topics.setdefault(key.topic_id, []).append(answer)
        return ShareFetchResponse(
            acquisition_lock_timeout_ms=exchange.lock_ms,
            responses=[ShareFetchableTopicResponse(*entry) for entry in topics.items()],
            node_endpoints=list(exchange.endpoints.values()),
        )

    async def _fetch(self) -> None:
        request, session = self._request, self._session
        max_bytes = min(request.max_bytes, self._call.parts.config.settings.fetch_max_bytes)
        exact = request.share_acquire_mode == RECORD_LIMIT_MODE
        demand = Demand(session.member_id, request.max_records, max_bytes, exact)
        while True:
            partitions = await self._partitions()
            if session.closed or session.epoch != self._epoch:
                return
            session.news.clear()
            left = self._deadline - monotonic()
            if left <= 0 or self._has_min_bytes(partitions):
                self._acquire(partitions, demand)
            if not demand.is_empty or not partitions or self._has_error():
                return
            if demand.jobs:
                # What fails there fails again in the read, which knows what to do about it.
                read = self._call.parts.workers.read
                jobs = (read(job, tiered=isinstance(job, Download)) for job in demand.jobs)
                await asyncio.gather(*jobs, return_exceptions=True)
                demand.jobs, demand.may_prefetch = [], False
            elif left <= 0:
                return
            elif demand.batches <= 0:  # all were passed over, and there may be more
                await asyncio.sleep(0)
            else:
                await self._wait(partitions, left)
            demand.batches = MAX_BATCHES

    async def _partitions(self) -> list[SharePartition]:
        """Those of the session that can be read now. The others get their errors."""
        session, manager = self._session, self._manager

        async def join(key: ShareKey) -> None:
            try:
                await manager.join(session, key)
            except KafkaError as error:
                # Clients try again after these. A coordinator's errors would end their polling.
                code = error.code if error.code in _UNKNOWN else ErrorCode.NOT_LEADER_OR_FOLLOWER
                self._refuse(key, KafkaError(code, error.message))

        def joined(key: ShareKey) -> SharePartition | None:
            loaded = manager.get(key)
            return loaded if loaded and session.member_id in loaded.members else None

        led = self._led()
        if joins := [join(key) for key in led if not joined(key)]:
            await asyncio.gather(*joins)
        return [each for each in map(joined, led) if each]

    def _led(self) -> list[ShareKey]:
        """Refuses the session's other partitions, and ends it if they are too many."""
        session, led = self._session, []
        for key in session.keys:
            try:
                self._exchange.lead(key)
                led.append(key)
            except KafkaError as error:
                self._refuse(key, error)
        if len(session.keys) - len(led) > MAX_REFUSED_PARTITIONS:
            self._manager.close_session(session)
        return led

    def _has_min_bytes(self, partitions: list[SharePartition]) -> bool:
        wanted = self._request.min_bytes
        return wanted <= 1 or sum(each.ready_bytes(wanted) for each in partitions) >= wanted

    def _acquire(self, partitions: list[SharePartition], demand: Demand) -> None:
        throttle = self._call.throttle
        for each in partitions:
            if demand.is_met or demand.jobs or (throttle and throttle.holds_back(each.partition)):
                break
            try:
                if (acquisition := each.acquire(demand)).acquired:
                    answer = self._answer(each.key)
                    answer.records = acquisition.records()
                    answer.acquired_records = acquisition.acquired
                    self._session.keys[each.key] = self._session.keys.pop(each.key, None)
            except OSError as error:
                self._refuse(each.key, read_failure(each.partition, error))
            except KafkaError as error:
                self._refuse(each.key, error)

    async def _wait(self, partitions: list[SharePartition], seconds: float) -> None:
        news = self._session.news
        for each in partitions:
            each.watch(news)
        try:
            await wait_at_most(seconds, news.wait())
        finally:
            for each in partitions:
                each.waiters.pop(news, None)

    def _has_error(self) -> bool:
        return any(answer.error_code for answer in self._answers.values())

    def _answer(self, key: ShareKey) -> PartitionData:
        return self._answers.setdefault(key, PartitionData(key.partition))

    def _refuse(self, key: ShareKey, error: KafkaError) -> None:
        answer = self._answer(key)
        answer.error_code, answer.error_message = error.code, error.message
        self._point_to_leader(key, error.code)

    def _point_to_leader(self, key: ShareKey, code: int) -> None:
        if leader := self._exchange.leader_after(code, key):
            self._answer(key).current_leader = leader
