"""Takes a share-partition's state to and from its coordinator, on this broker or another."""

import secrets
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from broker.coordinators.runtime.coordinator import Coordinator
from broker.coordinators.runtime.machine import Now, Outcome
from broker.coordinators.share.leaders import Leaders
from broker.coordinators.share.machine import ONLY_LOOKING, ShareKey, ShareMachine
from broker.coordinators.share.records import NO_OFFSET
from protocol.errors import ErrorCode, KafkaError, UnencodableMessage, raise_if
from protocol.messages import delete_share_group_state as delete
from protocol.messages import initialize_share_group_state as initialize
from protocol.messages import read_share_group_state as read
from protocol.messages import write_share_group_state as write

State = read.PartitionResult


class StateApi(NamedTuple):
    """The four differ only in their entries for a partition, and in the names of their classes."""

    messages: ModuleType
    verb: str
    decide: Callable[[ShareMachine, ShareKey, Any, Now], Outcome[Any]]

    def named(self, suffix: str) -> Any:
        return getattr(self.messages, self.verb + suffix)


INITIALIZE = StateApi(initialize, "Initialize", ShareMachine.initialize)
READ = StateApi(read, "Read", ShareMachine.read)
WRITE = StateApi(write, "Write", ShareMachine.write)
DELETE = StateApi(delete, "Delete", ShareMachine.delete)


class Persister:
    """Every call returns once what it did or saw is durable, or raises KafkaError."""

    def __init__(self, coordinator: Coordinator[ShareMachine], leaders: Leaders) -> None:
        self._coordinator = coordinator
        self._leaders = leaders

    async def initialize(self, key: ShareKey, start_offset: int, if_absent: bool = False) -> None:
        # Random, so that a leader which still has a deleted state cannot write to its successor.
        asked = initialize.PartitionData(
            key.partition, secrets.randbits(31), start_offset, if_absent
        )
        await self._call(INITIALIZE, key, asked)

    async def look(self, key: ShareKey) -> State:
        """A state that is absent has no start offset, and an epoch that no leader holds."""
        try:
            return await self.read(key, ONLY_LOOKING)
        except KafkaError as error:
            if error.code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                raise
            return State(key.partition, state_epoch=-1, start_offset=NO_OFFSET)

    async def read(self, key: ShareKey, leader_epoch: int) -> State:
        """The caller becomes the state's only writer."""
        state: State = await self._call(READ, key, read.PartitionData(key.partition, leader_epoch))
        return state

    async def write(self, key: ShareKey, state: write.PartitionData) -> None:
        await self._call(WRITE, key, state)

    async def delete(self, key: ShareKey) -> None:
        await self._call(DELETE, key, delete.PartitionData(key.partition))

    async def answer(self, api: StateApi, request: Any, allowed: bool) -> Any:
        """The response to another broker's request."""
        results = []
        for topic in request.topics:
            results.append(result := api.named("StateResult")(topic.topic_id))
            for asked in topic.partitions:
                key = ShareKey(request.group_id, topic.topic_id, asked.partition)
                try:
                    if not allowed:
                        raise KafkaError(ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
                    answer = await self._decide(api, key, asked)
                except KafkaError as error:
                    answer = api.messages.PartitionResult(key.partition, error.code, error.message)
                result.partitions.append(answer)
        return api.named("ShareGroupStateResponse")(results)

    async def _call(self, api: StateApi, key: ShareKey, asked: Any) -> Any:
        leader = await self._coordinator.leader_for(str(key))
        if self._leaders.is_local(leader):
            return await self._decide(api, key, asked)
        topics = [api.named("StateData")(key.topic_id, [asked])]
        request = api.named("ShareGroupStateRequest")(key.group_id, topics)
        try:
            reply = await self._leaders.ask(leader, request, api.named("ShareGroupStateResponse"))
        except KafkaError as error:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE, error.message) from error
        result = reply.results[0].partitions[0]
        raise_if(result.error_code, result.error_message)
        return result

    async def _decide(self, api: StateApi, key: ShareKey, asked: Any) -> Any:
        shard = await self._coordinator.shard_for(str(key))
        try:
            outcome = api.decide(shard.machine, key, asked, shard.now())
        except UnencodableMessage as error:  # a group id that is too long for its record
            raise KafkaError(ErrorCode.INVALID_REQUEST, str(error)) from error
        return await shard.commit(outcome)
