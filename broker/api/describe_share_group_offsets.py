"""DescribeShareGroupOffsets: where share groups stand in each partition, and their lag."""

from collections.abc import Sequence

from broker.coordinators.groups.consumer.group import by_topic_name
from broker.coordinators.groups.membership import check_group_id
from broker.coordinators.share.backlog import UNKNOWN, Backlog, backlogs, measure
from broker.coordinators.share.machine import ShareKey
from broker.coordinators.share.records import NO_OFFSET
from broker.requests.context import Call
from broker.requests.repeated_names import limit_repeats
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsRequest as Request,
)
from protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsResponse as Response,
)
from protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsResponseGroup as Group,
)
from protocol.messages.describe_share_group_offsets import (
    DescribeShareGroupOffsetsResponseTopic as Topic,
)
from protocol.uuids import ZERO_UUID


async def handle(request: Request, call: Call) -> Response:
    limit_repeats(each.group_id for each in request.groups)
    response = Response()
    for wanted in request.groups:
        response.groups.append(group := Group(group_id := wanted.group_id))
        try:
            if request.of_leader:
                call.require(Operation.CLUSTER_ACTION, Resource.CLUSTER)
            else:
                call.require(Operation.DESCRIBE, Resource.GROUP, group_id)
                check_group_id(group_id)
            if wanted.topics is None:
                topics = await _all_topics(group_id, call)
            else:
                topics = [(each.topic_name, each.partitions) for each in wanted.topics]
            group.topics = [await _describe(request, call, group_id, *each) for each in topics]
        except KafkaError as error:
            group.error_code, group.error_message = error.code, error.message
    return response


async def _all_topics(group_id: str, call: Call) -> list[tuple[str, list[int]]]:
    group = await call.parts.groups.run(group_id, lambda s: s.table.share_groups.get(group_id))
    topics = by_topic_name(group.places if group else (), call.parts.metadata.image).items()
    return [each for each in topics if call.allows(Operation.DESCRIBE, Resource.TOPIC, each[0])]


async def _describe(
    request: Request, call: Call, group_id: str, name: str, indexes: Sequence[int]
) -> Topic:
    limit_repeats(indexes)
    shares, topic = call.parts.shares, call.parts.metadata.image.topics.get(name)
    allowed = request.of_leader or call.allows(Operation.DESCRIBE, Resource.TOPIC, name)
    if topic is None or not allowed:
        code = ErrorCode.NONE if allowed else ErrorCode.TOPIC_AUTHORIZATION_FAILED
        return Topic(name, ZERO_UUID, [Backlog(i, NO_OFFSET, 0, UNKNOWN, code) for i in indexes])
    keys = [ShareKey(group_id, topic.id, index) for index in indexes]
    if request.of_leader:
        return Topic(name, topic.id, [await measure(shares, key) for key in keys])
    found = await backlogs(shares, keys)
    if not request.detailed:
        found = [
            Backlog(b.partition_index, b.start_offset, 0, b.lag, b.error_code, b.error_message)
            for b in found
        ]
    return Topic(name, topic.id, found)
