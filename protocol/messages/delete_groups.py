"""DeleteGroups removes empty groups and their offsets."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response


class DeleteGroupsRequest(Request):
    API_KEY = ApiKey.DELETE_GROUPS
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 2

    groups_names: list[str] = []


class DeletableGroupResult(Struct):
    group_id: str = ""
    error_code: Int16 = 0


class DeleteGroupsResponse(Response):
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 2

    throttle_time_ms: Int32 = 0
    results: list[DeletableGroupResult] = []
