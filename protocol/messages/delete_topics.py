"""DeleteTopics removes topics, by name or by id."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, NullableSince, Request, Response, Since, Until, Uuid
from protocol.uuids import ZERO_UUID


class DeleteTopicState(Struct):
    name: str | None = None
    topic_id: Uuid = ZERO_UUID


class DeleteTopicsRequest(Request):
    API_KEY = ApiKey.DELETE_TOPICS
    VERSIONS = range(1, 7)
    FLEXIBLE_FROM = 4

    topics: Annotated[list[DeleteTopicState], Since(6)] = []
    topic_names: Annotated[list[str], Until(5)] = []
    timeout_ms: Int32 = 0


class DeletableTopicResult(Struct):
    name: Annotated[str | None, NullableSince(6)] = ""
    topic_id: Annotated[Uuid, Since(6)] = ZERO_UUID
    error_code: Int16 = 0
    error_message: Annotated[str | None, Since(5)] = None


class DeleteTopicsResponse(Response):
    VERSIONS = range(1, 7)
    FLEXIBLE_FROM = 4

    throttle_time_ms: Int32 = 0
    responses: list[DeletableTopicResult] = []
