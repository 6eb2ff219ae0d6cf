"""AlterClientQuotas sets and removes the quotas of users, client ids and addresses."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Float64, Int16, Int32, Request, Response


class EntityData(Struct):
    entity_type: str = ""
    entity_name: str | None = ""


class OpData(Struct):
    key: str = ""
    value: Float64 = 0.0
    remove: bool = False


class Alteration(Struct):
    entity: list[EntityData] = []
    ops: list[OpData] = []


class AlterClientQuotasRequest(Request):
    API_KEY = ApiKey.ALTER_CLIENT_QUOTAS
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 1

    entries: list[Alteration] = []
    validate_only: bool = False


class AlterationResult(Struct):
    error_code: Int16 = 0
    error_message: str | None = ""
    entity: list[EntityData] = []


class AlterClientQuotasResponse(Response):
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 1

    throttle_time_ms: Int32 = 0
    entries: list[AlterationResult] = []
