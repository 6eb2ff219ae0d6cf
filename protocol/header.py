"""The headers that stand between a frame's size and its message."""

import struct

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import MAX_ELEMENTS, MAX_STRING_BYTES, Request, encode
from protocol.codec.primitives import bad_length, skip_tags, string_too_long
from protocol.errors import MalformedMessage

# API key, version and correlation id: enough to learn whether the rest of the header is flexible.
REQUEST_START = struct.Struct(">hhi")

_INT32 = struct.Struct(">i")
_REQUEST_START_AND_ID_LENGTH = struct.Struct(">hhih")


class RequestHeader(Struct, gc=False):
    api_key: int
    api_version: int
    correlation_id: int
    client_id: str | None = None


def read_request_header(
    buffer: memoryview, position: int, flexible: bool
) -> tuple[RequestHeader, int]:
    """The header whose API key is at `position`, and the position of the body.

    `buffer` must end where the frame does.
    """
    try:
        key, version, correlation_id, length = _REQUEST_START_AND_ID_LENGTH.unpack_from(
            buffer, position
        )
        # The client id has an int16 length even in flexible versions.
        position += _REQUEST_START_AND_ID_LENGTH.size
        client_id = None
        if length != -1:
            end = position + length
            if length < 0 or end > len(buffer):
                raise bad_length("the client id", length)
            client_id = str(buffer[position:end], "utf-8", "replace")
            position = end
        if flexible:
            position = _after_tags(buffer, position) if buffer[position] else position + 1
    except (IndexError, struct.error):
        raise MalformedMessage("the request header is cut short") from None
    return RequestHeader(key, version, correlation_id, client_id), position


def write_request_header(header: RequestHeader, flexible: bool) -> bytes:
    client_id = (header.client_id or "").encode()
    if len(client_id) > MAX_STRING_BYTES:
        raise string_too_long("the client id", len(client_id))
    length = -1 if header.client_id is None else len(client_id)
    start = _REQUEST_START_AND_ID_LENGTH.pack(
        header.api_key, header.api_version, header.correlation_id, length
    )
    return start + client_id + (b"\0" if flexible else b"")


def request_frame(
    request: Request, version: int, correlation_id: int, client_id: str | None = None
) -> bytes:
    """All that a client sends for one request: size, header and body."""
    header = RequestHeader(request.API_KEY, version, correlation_id, client_id)
    payload = write_request_header(header, request.is_flexible(version)) + encode(request, version)
    return _INT32.pack(len(payload)) + payload


def response_header_is_flexible(request: type[Request], version: int) -> bool:
    """Never for ApiVersions, whose reply a client reads before it knows what the broker speaks."""
    return request.is_flexible(version) and request.API_KEY != ApiKey.API_VERSIONS


def write_response_header(correlation_id: int, flexible: bool) -> bytes:
    return _INT32.pack(correlation_id) + (b"\0" if flexible else b"")


def read_response_header(buffer: memoryview, position: int, flexible: bool) -> tuple[int, int]:
    """The correlation id at `position`, and the position of the body."""
    try:
        (correlation_id,) = _INT32.unpack_from(buffer, position)
        position += _INT32.size
        return correlation_id, _after_tags(buffer, position) if flexible else position
    except (IndexError, struct.error):
        raise MalformedMessage("the response header is cut short") from None


def _after_tags(buffer: memoryview, position: int) -> int:
    return skip_tags(buffer, position, MAX_ELEMENTS)[0]
