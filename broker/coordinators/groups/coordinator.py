"""The group coordinator: takes each request to the state machine that holds its group."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import structlog

from broker.coordinators.runtime.coordinator import Coordinator
from broker.coordinators.runtime.machine import Outcome
from broker.coordinators.runtime.shard import Shard
from broker.metadata.image import Image
from broker.metadata.topics import OFFSETS_TOPIC
from broker.services import Services
from protocol.errors import ErrorCode, KafkaError
from protocol.uuids import random_uuid

if TYPE_CHECKING:
    from broker.coordinators.groups.classic.group import Waiter
    from broker.coordinators.groups.machine import GroupMachine
    from broker.coordinators.groups.overview import GroupOverview
    from broker.coordinators.groups.table import GroupTable, Step

log = structlog.get_logger()

R = TypeVar("R")


class GroupCoordinator(Coordinator["GroupMachine"]):
    def __init__(self, services: Services) -> None:
        super().__init__(services, OFFSETS_TOPIC, self._new_machine)
        services.metadata.listeners.append(self._notice_deleted_topics)

    async def start(self) -> None:
        await super().start()
        self._drop_orphaned_offsets()

    async def run(self, group_id: str, decide: "Callable[[Step], R]") -> R:
        """Take one step on the group's machine, and return its result once that is durable."""
        return await self.run_on(await self.shard_for(group_id), decide)

    async def run_on(self, shard: "Shard[GroupMachine]", decide: "Callable[[Step], R]") -> R:
        """`run`, which here decides and writes before anything else can happen."""
        reply = await shard.commit(shard.machine.take(decide, shard.now()))
        if isinstance(reply, KafkaError):
            raise reply
        return reply

    async def park(self, group_id: str, decide: "Callable[[Step, Waiter], None]") -> Any:
        """`run` for a request that this step or a later one answers through its waiter."""
        shard = await self.shard_for(group_id)
        answered: asyncio.Future[object] = asyncio.get_running_loop().create_future()

        def answer(response: object) -> None:
            if not answered.done():  # its client may have gone
                answered.set_result(response)

        def resign() -> None:
            answer(KafkaError(ErrorCode.NOT_COORDINATOR))

        shard.on_close.add(resign)
        try:
            await self.run_on(shard, lambda step: decide(step, answer))
            response = await answered
        finally:
            shard.on_close.discard(resign)
        if isinstance(response, KafkaError):
            raise response
        return response

    async def tables(self) -> "list[GroupTable]":
        """All that this broker coordinates, for reading."""
        shards = await self.shards()
        for shard in shards:
            await shard.commit(Outcome(None))
        return [shard.machine.table for shard in shards]

    async def overview(self, only: str | None = None) -> "list[GroupOverview]":
        """Of every group, or of the one with that id.

        It waits for no replica, so that it also answers while the cluster is unwell.
        """
        from broker.coordinators.groups.overview import overview_of

        return await overview_of([each.machine.table for each in await self.shards()], only)

    def _new_machine(self, _index: int) -> "GroupMachine":
        from broker.coordinators.groups.machine import GroupMachine

        return GroupMachine(lambda: self.services.metadata.image, random_uuid)

    def _notice_deleted_topics(self, previous: Image, image: Image) -> None:
        before = filter(None, map(previous.topics.get, image.changed_topics))
        if names := {topic.name for topic in before if topic.id not in image.topics_by_id}:
            self._drop_orphaned_offsets(names)

    def _drop_orphaned_offsets(self, topics: set[str] | None = None) -> None:
        """Readers pass over these anyway, and the next sweep takes any that are left."""
        for shard in self._shards.values():
            try:
                shard.write_each(shard.machine.orphaned_offsets(topics))
            except KafkaError as error:
                log.warning("offsets not removed", partition=shard.partition.name, cause=str(error))
