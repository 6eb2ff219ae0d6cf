"""InitProducerId gives a producer its id and epoch."""

from typing import Annotated

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Since


class InitProducerIdRequest(Request):
    API_KEY = ApiKey.INIT_PRODUCER_ID
    VERSIONS = range(0, 6)
    FLEXIBLE_FROM = 2

    transactional_id: str | None = ""
    transaction_timeout_ms: Int32 = 0
    producer_id: Annotated[Int64, Since(3)] = -1
    producer_epoch: Annotated[Int16, Since(3)] = -1


class InitProducerIdResponse(Response):
    VERSIONS = range(0, 6)
    FLEXIBLE_FROM = 2

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    producer_id: Int64 = -1
    producer_epoch: Int16 = 0
