"""ListGroups: the groups that this broker coordinates, filtered by state and type."""

from broker.coordinators.groups.share.group import ShareGroup
from broker.coordinators.groups.table import Group, GroupTable
from broker.requests.context import Call
from broker.security.access import Operation, Resource
from protocol.errors import KafkaError
from protocol.messages.list_groups import ListedGroup, ListGroupsRequest, ListGroupsResponse


async def handle(request: ListGroupsRequest, call: Call) -> ListGroupsResponse:
    try:
        tables = await call.parts.groups.tables()
    except KafkaError as error:
        return ListGroupsResponse(error_code=error.code)
    states = {state.strip().lower() for state in request.states_filter}
    types = {name.lower() for name in request.types_filter}
    sees_all = call.would_allow(Operation.DESCRIBE, Resource.CLUSTER)
    groups = [
        ListedGroup(group.id, group.protocol_type or "", str(group.state), group.TYPE)
        for table in tables
        for group in _groups_in(table)
        if (not types or group.TYPE in types)
        and (not states or group.state.lower() in states)
        and (sees_all or call.would_allow(Operation.DESCRIBE, Resource.GROUP, group.id))
    ]
    return ListGroupsResponse(groups=groups)


def _groups_in(table: GroupTable) -> list[Group | ShareGroup]:
    return [*table.groups.values(), *table.share_groups.values()]
