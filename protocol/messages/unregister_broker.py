"""UnregisterBroker makes a cluster forget a broker that has left for good."""

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Request, Response


class UnregisterBrokerRequest(Request):
    API_KEY = ApiKey.UNREGISTER_BROKER
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    broker_id: Int32 = 0


class UnregisterBrokerResponse(Response):
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
