"""ShareGroupDescribe: the members of share groups, and their partitions."""

from broker.coordinators.groups.membership import check_group_id
from broker.coordinators.groups.share.group import ShareGroup
from broker.requests.context import Call
from broker.requests.repeated_names import limit_repeats
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.share_group_describe import (
    Assignment,
    DescribedGroup,
    Member,
    ShareGroupDescribeRequest,
    ShareGroupDescribeResponse,
    TopicPartitions,
)

ASSIGNOR = "simple"


async def handle(request: ShareGroupDescribeRequest, call: Call) -> ShareGroupDescribeResponse:
    limit_repeats(request.group_ids)
    groups = []
    for group_id in request.group_ids:
        try:
            call.require(Operation.DESCRIBE, Resource.GROUP, group_id)
            check_group_id(group_id)
            group = _describe(await call.parts.shares.offsets.find(group_id), call)
            if request.include_authorized_operations:
                group.authorized_operations = call.authorized_operations(Resource.GROUP, group_id)
        except KafkaError as error:
            group = DescribedGroup(error.code, error.message, group_id)
        groups.append(group)
    return ShareGroupDescribeResponse(groups=groups)


def _describe(group: ShareGroup, call: Call) -> DescribedGroup:
    members, topics = [], call.parts.metadata.image.topics_by_id
    for member_id, member in group.members.items():
        assigned = [
            TopicPartitions(each.topic_id, topics[each.topic_id].name, each.partitions)
            for each in member.holding.assigned
            if each.topic_id in topics
        ]
        for each in assigned:
            call.require(Operation.DESCRIBE, Resource.TOPIC, each.topic_name)
        profile = member.profile
        members.append(
            Member(
                member_id,
                profile.rack_id,
                member.holding.epoch,
                profile.client_id,
                profile.client_host,
                profile.topic_names,
                Assignment(assigned),
            )
        )
    return DescribedGroup(
        0, None, group.id, group.state, group.epoch, group.epoch, ASSIGNOR, members
    )
