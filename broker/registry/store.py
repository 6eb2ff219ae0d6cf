"""This broker's copy of the registry's state, which catches up with `_schemas` when it is used."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from broker.client.connection import Unreachable
from broker.metadata.topics import SCHEMAS_TOPIC, Topic
from broker.registry.errors import Code, RegistryError
from broker.registry.leader import Leader
from broker.registry.parsing import Parser
from broker.registry.records import Changes, encode_value
from broker.registry.state import State
from broker.runtime.rate_limited_log import RateLimitedLog
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError, raise_if
from protocol.messages.sync_schemas import SyncSchemasRequest, SyncSchemasResponse
from protocol.records.batch import iter_batches, read_header
from protocol.records.builder import build_batch
from protocol.records.record import Record, read_records

T = TypeVar("T")
AskPeer = Callable[
    [int, SyncSchemasRequest, type[SyncSchemasResponse]], Awaitable[SyncSchemasResponse]
]

PATIENCE_SECONDS = 20.0  # enough for a failover
RETRY_SECONDS = 0.1
LOOK_SECONDS = 1.0


class Store:
    def __init__(
        self, services: Services, ask_peer: AskPeer | None, holds_lease: Callable[[], bool]
    ) -> None:
        self.state = State()
        self.parser = Parser(services.workers)
        self.leader = Leader(services, holds_lease)
        self._services, self._ask_peer = services, ask_peer
        self._topic_id = b""
        self._offset = 0  # of the next record to replay
        self._current_at = float("-inf")  # the state has all that was written before this time
        self._next_look = 0.0
        self._catching_up, self._writing = asyncio.Lock(), asyncio.Lock()
        self._log = RateLimitedLog()

    @property
    def default_level(self) -> str:
        return self._services.metadata.image.config.settings.cordwood_registry_compatibility

    async def current(self, patience: float = PATIENCE_SECONDS) -> State:
        """With all that any broker has written so far. Raises RegistryError."""
        asked = monotonic()
        while True:
            try:
                async with self._catching_up:
                    if self._current_at <= asked:  # or else one look has served several callers
                        await self._catch_up()
                return self.state
            except (KafkaError, Unreachable) as error:
                if monotonic() >= asked + patience:
                    raise _failure("read", error) from error
                await asyncio.sleep(RETRY_SECONDS)

    async def recent(self) -> State:
        """For frequent use: in a cluster it can be a second old, or older without a leader."""
        if monotonic() >= self._next_look:
            with suppress(RegistryError):
                await self.current(patience=0)
            self._next_look = monotonic() + (LOOK_SECONDS if self._ask_peer else 0)
        return self.state

    async def change(self, decide: Callable[[State], Awaitable[tuple[Changes, T]]]) -> T:
        """Writes what `decide` returns. It decides again if another write gets in first."""
        deadline = monotonic() + PATIENCE_SECONDS
        async with self._writing:
            while True:
                state = await self.current(patience=deadline - monotonic())
                topic_id, offset = self._topic_id, self._offset
                changes, result = await decide(state)
                try:
                    if not changes or await self._append(topic_id, offset, changes):
                        return result
                    if monotonic() > deadline:
                        raise KafkaError(ErrorCode.REQUEST_TIMED_OUT, "others keep writing first")
                except (KafkaError, Unreachable) as error:
                    raise _failure("written", error) from error

    async def _append(self, topic_id: bytes, offset: int, changes: Changes) -> bool:
        topic = await self._services.controller.ensure_topic(SCHEMAS_TOPIC)
        if topic.id != topic_id:
            return False
        if self._services.metadata.image.config.log_config(topic.config).delete:
            message = f"{SCHEMAS_TOPIC} would lose schemas: set its cleanup.policy to compact."
            raise RegistryError(Code.STORE_FAILED, message)
        now_ms, records = self._services.clock.real_ms(), []
        for key, value in changes:
            records += [Record(each, None, now_ms) for each in self.state.spellings.get(key, ())]
            records.append(Record(key.encode(), encode_value(value), now_ms))
        return (await self._sync(topic, offset, bytes(build_batch(records)))).appended

    async def _catch_up(self) -> None:
        began = monotonic()
        settings = self._services.metadata.image.config.settings
        if self._ask_peer and settings.cordwood_registry_listener:
            # Another broker may have created it, and the news still be on its way.
            await self._services.controller.ensure_topic(SCHEMAS_TOPIC)
        topic = self._services.metadata.image.topics.get(SCHEMAS_TOPIC)
        state, offset, topic_id = self.state, self._offset, topic.id if topic else b""
        if topic_id != self._topic_id:
            state, offset = State(state.last_id), 0  # clients remember ids
        if topic:
            reply = await self._sync(topic, offset)
            if offset and not reply.cleaned_offset <= offset <= reply.end_offset:
                state, offset = State(state.last_id), 0
                reply = await self._sync(topic, offset)
            end = reply.end_offset
            while True:
                self._replay(state, reply.batches, offset)
                offset = reply.next_offset
                if state is self.state:
                    self._offset = offset
                if offset >= end:
                    break
                reply = await self._sync(topic, offset)
        self.state, self._offset, self._current_at = state, offset, began
        self._topic_id = topic_id

    def _replay(self, state: State, batches: bytes, offset: int) -> None:
        for batch in iter_batches(batches):
            for record in () if read_header(batch).is_control else read_records(batch):
                try:
                    if record.offset >= offset:
                        state.replay(record.key or b"", record.value)
                except (ValueError, RecursionError) as error:
                    self._log.warning("schema record skipped", at=record.offset, cause=str(error))

    async def _sync(self, topic: Topic, offset: int, batch: bytes = b"") -> SyncSchemasResponse:
        services, node_id = self._services, topic.partitions[0].leader
        request = SyncSchemasRequest(topic.id, offset, batch)
        if not self._ask_peer or node_id == services.metadata.image.config.settings.node_id:
            return await self.leader.sync(request)
        reply = await self._ask_peer(node_id, request, SyncSchemasResponse)
        raise_if(reply.error_code)
        return reply


def _failure(verb: str, error: KafkaError | Unreachable) -> RegistryError:
    cause = (error.message or error.code.name) if isinstance(error, KafkaError) else error
    too_large = isinstance(error, KafkaError) and error.code == ErrorCode.MESSAGE_TOO_LARGE
    code = Code.TOO_LARGE if too_large else Code.STORE_FAILED
    return RegistryError(code, f"The topic {SCHEMAS_TOPIC} cannot be {verb}: {cause}")
