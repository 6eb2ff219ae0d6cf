"""ListConfigResources names whatever has settings. Version 0 knows only client metrics."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int8, Int16, Int32, Request, Response, Since


class ListConfigResourcesRequest(Request):
    API_KEY = ApiKey.LIST_CONFIG_RESOURCES
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 0

    resource_types: Annotated[list[Int8], Since(1)] = []


class ConfigResource(Struct):
    resource_name: str = ""
    resource_type: Annotated[Int8, Since(1)] = 16


class ListConfigResourcesResponse(Response):
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    config_resources: list[ConfigResource] = []
