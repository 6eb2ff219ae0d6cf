"""CreateAcls adds access rules."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int8, Int16, Int32, Request, Response


class AclCreation(Struct):
    resource_type: Int8 = 0
    resource_name: str = ""
    resource_pattern_type: Int8 = 3
    principal: str = ""
    host: str = ""
    operation: Int8 = 0
    permission_type: Int8 = 0


class CreateAclsRequest(Request):
    API_KEY = ApiKey.CREATE_ACLS
    VERSIONS = range(1, 4)
    FLEXIBLE_FROM = 2

    creations: list[AclCreation] = []


class AclCreationResult(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""


class CreateAclsResponse(Response):
    VERSIONS = range(1, 4)
    FLEXIBLE_FROM = 2

    throttle_time_ms: Int32 = 0
    results: list[AclCreationResult] = []
