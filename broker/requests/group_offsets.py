"""Asks the coordinators, wherever they are, how far their groups have come."""

import asyncio

from broker.coordinators.groups.coordinator import GroupCoordinator
from broker.metadata.topics import OFFSETS_TOPIC, SHARE_STATE_TOPIC
from broker.requests.any_broker import AnyBroker
from protocol.errors import KafkaError, raise_if
from protocol.messages.list_groups import ListedGroup, ListGroupsRequest, ListGroupsResponse
from protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchResponse,
)
from protocol.topic_partition import TopicPartition

WITHOUT_MEMBERS = ("Empty", "Dead")


class GroupOffsets:
    """The `PositionSource` of retention."""

    def __init__(self, brokers: AnyBroker, groups: GroupCoordinator) -> None:
        self._brokers, self._groups, self._metadata = brokers, groups, groups.services.metadata

    async def offsets_of(self, group_id: str) -> dict[TopicPartition, int]:
        if OFFSETS_TOPIC not in self._metadata.image.topics:  # asking would create it
            return {}
        coordinator = await self._groups.leader_for(group_id)
        offsets = await self._committed(coordinator, group_id)
        if offsets or SHARE_STATE_TOPIC not in self._metadata.image.topics:
            return offsets
        return await self._share_start_offsets(coordinator, group_id)

    async def _committed(self, coordinator: int, group_id: str) -> dict[TopicPartition, int]:
        request = OffsetFetchRequest(groups=[OffsetFetchRequestGroup(group_id, topics=None)])
        (group,) = (await self._brokers.ask(coordinator, request, OffsetFetchResponse)).groups
        raise_if(group.error_code)
        return {
            TopicPartition(topic.name, each.partition_index): each.committed_offset
            for topic in group.topics
            for each in topic.partitions
            if each.committed_offset >= 0
        }

    async def _share_start_offsets(
        self, coordinator: int, group_id: str
    ) -> dict[TopicPartition, int]:
        from protocol.messages import describe_share_group_offsets as messages

        wanted = messages.DescribeShareGroupOffsetsRequestGroup(group_id, topics=None)
        request = messages.DescribeShareGroupOffsetsRequest([wanted])
        kind = messages.DescribeShareGroupOffsetsResponse
        (group,) = (await self._brokers.ask(coordinator, request, kind)).groups
        raise_if(group.error_code)
        offsets = {}
        for topic in group.topics:
            for each in topic.partitions:
                raise_if(each.error_code)
                if each.start_offset >= 0:
                    offsets[TopicPartition(topic.topic_name, each.partition_index)] = (
                        each.start_offset
                    )
        return offsets

    async def active_groups(self) -> list[str]:
        image = self._metadata.image
        brokers = image.brokers if OFFSETS_TOPIC in image.topics else ()
        lists = await asyncio.gather(*map(self._groups_at, brokers))
        return [g.group_id for some in lists for g in some if g.group_state not in WITHOUT_MEMBERS]

    async def _groups_at(self, node_id: int) -> list[ListedGroup]:
        try:
            return (
                await self._brokers.ask(node_id, ListGroupsRequest(), ListGroupsResponse)
            ).groups
        except KafkaError:
            return []
