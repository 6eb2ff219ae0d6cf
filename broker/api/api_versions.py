"""ApiVersions: which APIs are served, at which versions, and with which features."""

import re

from broker.metadata.features import SUPPORTED, level_in_force
from broker.requests.context import Call
from broker.requests.registry import SERVED
from protocol.errors import ErrorCode
from protocol.messages.api_versions import (
    ApiVersion,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeatureKey,
    SupportedFeatureKey,
)

FIRST_VERSION_WITH_LEVEL_0 = 4  # older clients fail on a range that starts there
_SOFTWARE_LABEL = re.compile(r"[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?")


def handle(request: ApiVersionsRequest, call: Call) -> ApiVersionsResponse:
    labels = (request.client_software_name, request.client_software_version)
    if call.version >= 3 and not all(map(_SOFTWARE_LABEL.fullmatch, labels)):
        return ApiVersionsResponse(ErrorCode.INVALID_REQUEST)
    image = call.parts.metadata.image
    ranges = SUPPORTED if call.version >= FIRST_VERSION_WITH_LEVEL_0 else {}
    return ApiVersionsResponse(
        api_keys=[ApiVersion(key, *SERVED[key]) for key in sorted(SERVED)],
        supported_features=[SupportedFeatureKey(name, 0, level) for name, level in ranges.items()],
        finalized_features_epoch=image.revision,
        finalized_features=[
            FinalizedFeatureKey(name, level, level)
            for name in SUPPORTED
            if (level := level_in_force(image, name))
        ],
    )
