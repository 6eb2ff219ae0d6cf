"""DescribeEnds: another broker works out the lag of the groups that it coordinates."""

from broker.replicas.ends import Ends
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import ErrorCode
from protocol.messages.describe_ends import DescribeEndsRequest, DescribeEndsResponse, PartitionEnd
from protocol.topic_partition import TopicPartition


async def handle(request: DescribeEndsRequest, call: Call) -> DescribeEndsResponse:
    if not call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER):
        return DescribeEndsResponse(ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    wanted = {TopicPartition(each.topic, each.index): each.offsets for each in request.partitions}
    found = await Ends(call.parts.partitions, call.parts.workers).find(wanted)
    return DescribeEndsResponse(
        partitions=[
            PartitionEnd(
                *place,
                end.start_offset,
                end.high_watermark,
                [*end.timestamps],
                [*end.timestamps.values()],
            )
            for place, end in found.items()
        ]
    )
