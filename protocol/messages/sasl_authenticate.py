"""SaslAuthenticate carries one round of a SASL exchange."""

from typing import Annotated

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int64, Request, Response, Since


class SaslAuthenticateRequest(Request):
    API_KEY = ApiKey.SASL_AUTHENTICATE
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 2

    auth_bytes: bytes = b""


class SaslAuthenticateResponse(Response):
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 2

    error_code: Int16 = 0
    error_message: str | None = ""
    auth_bytes: bytes = b""
    session_lifetime_ms: Annotated[Int64, Since(1)] = 0
