"""ApiVersions: which APIs are served, and at which versions."""

import re

from broker.requests.context import Call
from broker.requests.registry import SERVED
from protocol.errors import ErrorCode
from protocol.messages.api_versions import ApiVersion, ApiVersionsRequest, ApiVersionsResponse

_SOFTWARE_LABEL = re.compile(r"[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?")


def handle(request: ApiVersionsRequest, call: Call) -> ApiVersionsResponse:
    labels = (request.client_software_name, request.client_software_version)
    if call.version >= 3 and not all(map(_SOFTWARE_LABEL.fullmatch, labels)):
        return ApiVersionsResponse(ErrorCode.INVALID_REQUEST)
    return ApiVersionsResponse(api_keys=[ApiVersion(key, *SERVED[key]) for key in sorted(SERVED)])
