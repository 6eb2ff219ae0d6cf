"""SyncSchemas is our own, between brokers. It reads `_schemas`, and can first append to it."""

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int64, Request, Response, Uuid
from protocol.uuids import ZERO_UUID


class SyncSchemasRequest(Request):
    API_KEY = ApiKey.SYNC_SCHEMAS
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0

    topic_id: Uuid = ZERO_UUID
    offset: Int64 = 0  # the first one that the sender lacks
    batch: bytes = b""  # appended only if the log ends at `offset`


class SyncSchemasResponse(Response):
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0

    error_code: Int16 = 0
    appended: bool = False
    batches: bytes = b""  # committed, from the offset that was asked for
    next_offset: Int64 = 0
    end_offset: Int64 = 0
    cleaned_offset: Int64 = 0  # tombstones below it may be gone
