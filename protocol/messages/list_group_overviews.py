"""ListGroupOverviews is our own, between brokers. It gives groups as the HTTP API shows them."""

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Request, Response


class ListGroupOverviewsRequest(Request):
    API_KEY = ApiKey.LIST_GROUP_OVERVIEWS
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0

    group_id: str | None = None  # None asks for all that the broker coordinates


class ListGroupOverviewsResponse(Response):
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0

    error_code: Int16 = 0
    groups: list[bytes] = []  # each as JSON, without its lag
