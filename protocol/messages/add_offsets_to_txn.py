"""AddOffsetsToTxn adds a group's offsets to a producer's transaction."""

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response


class AddOffsetsToTxnRequest(Request):
    API_KEY = ApiKey.ADD_OFFSETS_TO_TXN
    VERSIONS = range(0, 5)
    FLEXIBLE_FROM = 3

    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    group_id: str = ""


class AddOffsetsToTxnResponse(Response):
    VERSIONS = range(0, 5)
    FLEXIBLE_FROM = 3

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
