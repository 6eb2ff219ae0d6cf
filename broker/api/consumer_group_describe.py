"""ConsumerGroupDescribe: the members of consumer groups, with what they have and are to get."""

from collections.abc import Iterable
from functools import partial

from broker.coordinators.groups.consumer.group import ConsumerGroup, Partition, by_topic_name
from broker.coordinators.groups.membership import check_group_id
from broker.coordinators.groups.table import Step
from broker.metadata.image import Image
from broker.requests.context import Call
from broker.requests.repeated_names import limit_repeats
from broker.runtime.turns import in_turns
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.consumer_group_describe import (
    Assignment,
    ConsumerGroupDescribeRequest,
    ConsumerGroupDescribeResponse,
    DescribedGroup,
    Member,
    TopicPartitions,
)

CLASSIC_MEMBER, CONSUMER_MEMBER = 0, 1


async def handle(
    request: ConsumerGroupDescribeRequest, call: Call
) -> ConsumerGroupDescribeResponse:
    limit_repeats(request.group_ids)
    groups = []
    async for group_id in in_turns(request.group_ids):
        try:
            call.require(Operation.DESCRIBE, Resource.GROUP, group_id)
            check_group_id(group_id)
            group = await call.parts.groups.run(group_id, partial(_describe, group_id))
            _check_topics(group, call)
            if request.include_authorized_operations:
                group.authorized_operations = call.authorized_operations(Resource.GROUP, group_id)
        except KafkaError as error:
            group = DescribedGroup(error.code, error.message, group_id)
        groups.append(group)
    return ConsumerGroupDescribeResponse(groups=groups)


def _describe(group_id: str, step: Step) -> DescribedGroup:
    group, image = step.table.find(group_id), step.table.image()
    if not isinstance(group, ConsumerGroup):
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, f"Group {group_id} is not a consumer group.")
    members = [
        Member(
            member.id,
            member.profile.instance_id,
            member.profile.rack_id,
            member.holding.epoch,
            member.profile.client_id,
            member.profile.client_host,
            member.profile.topic_names,
            member.profile.pattern,
            _assignment(member.holding.partitions(), image),
            _assignment(group.target_of(member.id), image),
            CLASSIC_MEMBER if member.is_classic else CONSUMER_MEMBER,
        )
        for member in group.members.values()
    ]
    return DescribedGroup(
        group_id=group_id,
        group_state=group.state,
        group_epoch=group.epoch,
        assignment_epoch=group.target_epoch,
        assignor_name=group.assignor(step.table.settings.group_consumer_assignors),
        members=members,
    )


def _assignment(partitions: Iterable[Partition], image: Image) -> Assignment:
    topics = by_topic_name(partitions, image).items()
    return Assignment([TopicPartitions(image.topics[name].id, name, each) for name, each in topics])


def _check_topics(group: DescribedGroup, call: Call) -> None:
    names = {
        topic.topic_name
        for member in group.members
        for assignment in (member.assignment, member.target_assignment)
        for topic in assignment.topic_partitions
    }
    if not all(call.allows(Operation.DESCRIBE, Resource.TOPIC, name) for name in names):
        message = "The group reads topics that this client may not describe."
        raise KafkaError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, message)
