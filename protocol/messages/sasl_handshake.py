"""SaslHandshake chooses the SASL mechanism of a connection."""

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Request, Response


class SaslHandshakeRequest(Request):
    API_KEY = ApiKey.SASL_HANDSHAKE
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = None

    mechanism: str = ""


class SaslHandshakeResponse(Response):
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = None

    error_code: Int16 = 0
    mechanisms: list[str] = []
