"""Heartbeat keeps a classic group's member alive, and tells it of a rebalance."""

from typing import Annotated

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response, Since


class HeartbeatRequest(Request):
    API_KEY = ApiKey.HEARTBEAT
    VERSIONS = range(0, 5)
    FLEXIBLE_FROM = 4

    group_id: str = ""
    generation_id: Int32 = 0
    member_id: str = ""
    group_instance_id: Annotated[str | None, Since(3)] = None


class HeartbeatResponse(Response):
    VERSIONS = range(0, 5)
    FLEXIBLE_FROM = 4

    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: Int16 = 0
