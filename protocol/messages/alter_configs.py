"""AlterConfigs replaces all overrides of a topic or a broker."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int8, Int16, Int32, Request, Response


class AlterableConfig(Struct):
    name: str = ""
    value: str | None = ""


class AlterConfigsResource(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    configs: list[AlterableConfig] = []


class AlterConfigsRequest(Request):
    API_KEY = ApiKey.ALTER_CONFIGS
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 2

    resources: list[AlterConfigsResource] = []
    validate_only: bool = False


class AlterConfigsResourceResponse(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""
    resource_type: Int8 = 0
    resource_name: str = ""


class AlterConfigsResponse(Response):
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 2

    throttle_time_ms: Int32 = 0
    responses: list[AlterConfigsResourceResponse] = []
