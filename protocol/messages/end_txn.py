"""EndTxn commits or aborts a transaction."""

from typing import Annotated

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Since


class EndTxnRequest(Request):
    API_KEY = ApiKey.END_TXN
    VERSIONS = range(0, 6)
    FLEXIBLE_FROM = 3

    transactional_id: str = ""
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    committed: bool = False


class EndTxnResponse(Response):
    VERSIONS = range(0, 6)
    FLEXIBLE_FROM = 3

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Annotated[Int64, Since(5)] = -1
    producer_epoch: Annotated[Int16, Since(5)] = -1
