"""Starts, moves and deletes the states of the share groups that this broker coordinates.

A group lists a partition before that gets a state, and until it has lost it. So no state is ever
left behind, and one that a crash has left missing is started at the next heartbeat.
"""

import asyncio
from collections.abc import Awaitable, Collection, Iterable, Mapping
from weakref import WeakValueDictionary

from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.coordinators.groups.share import administration
from broker.coordinators.groups.share.group import Place, ShareGroup
from broker.coordinators.share.machine import ShareKey
from broker.coordinators.share.persister import Persister
from broker.coordinators.share.records import NO_OFFSET
from protocol.errors import KafkaError


class ShareOffsets:
    def __init__(self, groups: GroupCoordinator, persister: Persister) -> None:
        self._groups = groups
        self._persister = persister
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def lock(self, group_id: str) -> asyncio.Lock:
        """Keeps members from joining a group whose offsets are being changed."""
        return self._locks.setdefault(group_id, asyncio.Lock())

    async def find(self, group_id: str) -> ShareGroup:
        return await self._groups.run(group_id, lambda step: step.table.find_share(group_id))

    async def initialize(self, group: ShareGroup) -> None:
        """What fails is left for the next heartbeat. Meanwhile fetches are told to try again."""
        if group.members and not group.places <= group.initialized:
            async with self.lock(group.id):
                missing = group.places - group.initialized
                topics = self._groups.services.metadata.image.topics_by_id
                calls = {
                    place: self._persister.initialize(
                        ShareKey(group.id, *place),
                        0 if place in group.added else NO_OFFSET,
                        True,
                    )
                    for place in missing
                    if place[0] in topics
                }
                group.initialized |= missing - (await _failures(calls)).keys()

    async def alter(self, group_id: str, offsets: Mapping[Place, int]) -> dict[Place, KafkaError]:
        """Creates the group if need be. Returns what failed."""
        async with self.lock(group_id):
            await self._groups.run(
                group_id, lambda step: administration.add_places(step, group_id, offsets)
            )
            initialize = self._persister.initialize
            return await _failures(
                {p: initialize(ShareKey(group_id, *p), offset) for p, offset in offsets.items()}
            )

    async def delete_topics(self, group_id: str, topic_ids: Collection[bytes]) -> set[bytes]:
        """Returns those of them that the group knew."""
        async with self.lock(group_id):
            (group := await self.find(group_id)).require_empty()
            places = {place for place in group.places if place[0] in topic_ids}
            await self._delete_states(group, places)
            await self._groups.run(
                group_id, lambda step: administration.drop_places(step, group_id, places)
            )
        return {topic_id for topic_id, _ in places}

    async def delete_group(self, group_id: str) -> None:
        async with self.lock(group_id):
            (group := await self.find(group_id)).require_empty()
            await self._delete_states(group, group.places)
            await self._groups.run(group_id, lambda step: administration.delete(step, group_id))

    async def _delete_states(self, group: ShareGroup, places: Iterable[Place]) -> None:
        calls = {place: self._persister.delete(ShareKey(group.id, *place)) for place in places}
        group.initialized -= calls.keys()
        for error in (await _failures(calls)).values():
            raise error


async def _failures(calls: Mapping[Place, Awaitable[None]]) -> dict[Place, KafkaError]:
    failures = {}

    async def attempt(place: Place) -> None:
        try:
            await calls[place]
        except KafkaError as error:
            failures[place] = error

    await asyncio.gather(*map(attempt, calls))
    return failures
