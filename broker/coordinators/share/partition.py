"""One group's view of a partition that this broker leads: its locks, timers and writes.

An acknowledgement takes effect at once and is answered when it is stored. One write is under way
at a time, and the next holds all that happened meanwhile.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any

from msgspec.structs import replace

from broker.coordinators.runtime.machine import Now
from broker.coordinators.share.acquiring import Acquisition, Demand
from broker.coordinators.share.dead_letters import DeadLetters
from broker.coordinators.share.in_flight import (
    ARCHIVING,
    AVAILABLE,
    Acknowledgement,
    AcknowledgeType,
    InFlight,
    Rules,
    Span,
)
from broker.coordinators.share.leaders import read_failure
from broker.coordinators.share.machine import ShareKey
from broker.coordinators.share.persister import Persister
from broker.replicas.partition import Partition
from broker.replicas.purgatory import Purgatory
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.write_share_group_state import PartitionData
from storage.clock import Clock

RETRY_SECONDS = 0.25
STORE_SECONDS = 15.0  # long enough for a coordinator's failover, and within a client's patience
_MAX_INT32 = 2**31 - 1
_TAKEN_AWAY = (ErrorCode.FENCED_STATE_EPOCH, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

log = RateLimitedLog()


def now_on(clock: Clock) -> Now:
    return Now(int(monotonic() * 1000), clock.now_ms(), clock.real_ms())


class SharePartition:
    def __init__(
        self,
        key: ShareKey,
        partition: Partition,
        state_epoch: int,
        in_flight: InFlight,
        services: Services,
        persister: Persister,
        dead_letters: DeadLetters,
    ) -> None:
        self.key = key
        self.partition = partition
        self.state_epoch = state_epoch
        self.in_flight = in_flight
        self.members: set[str] = set()  # whose sessions have it
        self.waiters: dict[asyncio.Event, None] = {}  # of fetches, the oldest first
        self.on_close: Callable[[], object] = lambda: None
        self._services = services
        self._persister = persister
        self._dead_letters = dead_letters
        self._term = partition.term
        self._closed = False
        self._stored = self._sequence = 0
        self._awaiting_store = Purgatory()
        self._storing = self._archiving = False
        self._timer: asyncio.TimerHandle | None = None
        self.configure()

    @property
    def is_current(self) -> bool:
        return not self._closed and self.partition.leading and self.partition.term == self._term

    def configure(self) -> None:
        self._config: Mapping[str, Any] = self._services.metadata.image.group_config(self.key[0])
        self._rules = Rules.of(self._config)

    def acquire(self, demand: Demand) -> Acquisition:
        stored, in_flight = self.partition.log, self.in_flight
        committed_only = self._config["share.isolation.level"] == "read_committed"
        acquisition = Acquisition(stored, in_flight, demand, self._rules, committed_only)
        changes = in_flight.changes
        in_flight.fit(stored.start_offset, stored.end_offset)
        try:
            acquisition.run(self._now())
        except (OSError, KafkaError) as error:
            if not acquisition.acquired:  # else those must go out, and the next fetch meets it
                raise read_failure(self.partition, error) from error
        finally:
            if acquisition.acquired:
                self._tick_within(self._rules.lock_ms)
            if in_flight.changes != changes:
                self._store_soon()
        return acquisition

    def ready_bytes(self, enough: int) -> int:
        """Roughly how much a fetch would get."""
        stored, span = self.partition.log, self.in_flight.next_ready(0, self._now())
        offset = max(span.first if span else self.in_flight.end, stored.start_offset)
        try:
            found = stored.read(offset, enough, stored.high_watermark, checks=[])
        except (OSError, KafkaError):
            return enough  # for the fetch to report
        if found is None:
            return enough if offset < stored.high_watermark else 0
        return enough if found.next_offset < stored.high_watermark else found.size

    def acknowledge(self, member: str, acknowledgements: Sequence[Acknowledgement]) -> None:
        renews = any(each.type is AcknowledgeType.RENEW for each in acknowledgements)
        if renews and not self._config["share.renew.acknowledge.enable"]:
            message = "The group's share.renew.acknowledge.enable is false."
            raise KafkaError(ErrorCode.INVALID_RECORD_STATE, message)
        self.in_flight.acknowledge(member, acknowledgements, self._rules, self._now())
        self.tick()

    def release(self, member: str) -> None:
        self.in_flight.release(member, self._rules, self._now())
        self.tick()

    async def stored(self, since: float) -> None:
        """Returns when all that has happened is durable. Its timeout runs from `since`."""
        if self._stored < self.in_flight.changes:
            if self._closed:
                raise KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
            try:
                async with asyncio.timeout(since + STORE_SECONDS - monotonic()):
                    await self._awaiting_store.wait(self.in_flight.changes)
            except TimeoutError:
                raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE) from None

    def watch(self, waiter: asyncio.Event) -> None:
        self.waiters[waiter] = None
        self.partition.watchers.add(self)

    def notice(self) -> None:
        for waiter in self.waiters:
            waiter.set()

    def tick(self) -> None:
        """Does whatever is due after a change, or after time has passed."""
        if not self.is_current:
            self.close()
            return
        in_flight, now, stored = self.in_flight, self._now(), self.partition.log
        in_flight.fit(stored.start_offset, stored.end_offset)
        in_flight.expire(self._rules, now)
        if (wait_ms := in_flight.next_change_ms(now)) is not None:
            self._tick_within(wait_ms)
        if not self._archiving and any(span.state is ARCHIVING for span in in_flight.spans):
            self._archiving = True
            self._services.workers.spawn(self._archive())
        self._store_soon()
        self.notice()
        self._close_if_idle()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if self._timer:
                self._timer.cancel()
            self.partition.watchers.discard(self)
            self._awaiting_store.fail(KafkaError(ErrorCode.NOT_LEADER_OR_FOLLOWER))
            self.on_close()
            self.notice()

    async def close_if_taken_away(self) -> None:
        """Its offset may have been moved or deleted, which otherwise shows at the next write."""
        if (await self._persister.look(self.key)).state_epoch != self.state_epoch:
            self.close()

    def _now(self) -> Now:
        return now_on(self._services.clock)

    def _close_if_idle(self) -> None:
        is_used = self.members or self._storing
        if not is_used and all(span.state is AVAILABLE for span in self.in_flight.spans):
            self.close()

    def _tick_within(self, wait_ms: int) -> None:
        due_ms = monotonic() * 1000 + wait_ms
        if self._timer is None or due_ms < self._due_ms:
            if self._timer:
                self._timer.cancel()
            self._due_ms: float = due_ms
            self._timer = asyncio.get_running_loop().call_later((wait_ms + 1) / 1000, self._ring)

    def _ring(self) -> None:
        self._timer = None
        self.tick()

    def _store_soon(self) -> None:
        if not self._storing and self._stored < self.in_flight.changes:
            self._storing = True
            self._services.workers.spawn(self._store())

    async def _store(self) -> None:
        in_flight = self.in_flight
        while self.is_current and (changes := in_flight.changes) > self._stored:
            self._sequence += 1
            state = PartitionData(
                self.key.partition,
                self.state_epoch,
                self.partition.leader_epoch,
                in_flight.start,
                min(in_flight.end - in_flight.start - in_flight.size, _MAX_INT32),
                in_flight.state_batches(),
                self._sequence,
                in_flight.dead_count,
            )
            try:
                await self._persister.write(self.key, state)
            except KafkaError as error:
                if error.code in _TAKEN_AWAY:
                    self.close()
                else:
                    self._warn("share state not stored", error)
                    await asyncio.sleep(RETRY_SECONDS)
            else:
                self._stored = changes
                self._awaiting_store.complete(changes)
        self._storing = False
        if self.is_current:
            self._close_if_idle()
        else:
            self.close()

    async def _archive(self) -> None:
        in_flight, stored = self.in_flight, self.partition.log
        while self.is_current:
            in_flight.fit(stored.start_offset, stored.end_offset)
            if not (spans := [replace(s) for s in in_flight.spans if s.state is ARCHIVING]):
                break
            reach = partial(self._archive_below, spans)
            try:
                await self._dead_letters.write(self.key.group_id, self.partition, spans, reach)
            except KafkaError as error:
                self._warn("dead letters not written", error)
                await asyncio.sleep(RETRY_SECONDS)
                with suppress(KafkaError):
                    await self.close_if_taken_away()
        self._archiving = False
        self.tick()

    def _archive_below(self, spans: Sequence[Span], end: int) -> None:
        for span in spans:
            if span.first < end:
                self.in_flight.archive(span.first, min(span.end, end))
        self.tick()

    def _warn(self, event: str, error: KafkaError) -> None:
        log.warning(event, group=self.key.group_id, partition=self.partition.name, cause=str(error))
