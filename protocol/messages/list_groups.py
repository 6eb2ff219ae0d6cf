"""ListGroups lists the groups that a broker coordinates."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response, Since


class ListGroupsRequest(Request):
    API_KEY = ApiKey.LIST_GROUPS
    VERSIONS = range(0, 6)
    FLEXIBLE_FROM = 3

    states_filter: Annotated[list[str], Since(4)] = []
    types_filter: Annotated[list[str], Since(5)] = []


class ListedGroup(Struct):
    group_id: str = ""
    protocol_type: str = ""
    group_state: Annotated[str, Since(4)] = ""
    group_type: Annotated[str, Since(5)] = ""


class ListGroupsResponse(Response):
    VERSIONS = range(0, 6)
    FLEXIBLE_FROM = 3

    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: Int16 = 0
    groups: list[ListedGroup] = []
