"""DescribeClientQuotas lists the quotas of users, client ids and addresses."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Float64, Int8, Int16, Int32, Request, Response


class ComponentData(Struct):
    entity_type: str = ""
    match_type: Int8 = 0
    match: str | None = ""


class DescribeClientQuotasRequest(Request):
    API_KEY = ApiKey.DESCRIBE_CLIENT_QUOTAS
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 1

    components: list[ComponentData] = []
    strict: bool = False


class EntityData(Struct):
    entity_type: str = ""
    entity_name: str | None = ""


class ValueData(Struct):
    key: str = ""
    value: Float64 = 0.0


class EntryData(Struct):
    entity: list[EntityData] = []
    values: list[ValueData] = []


class DescribeClientQuotasResponse(Response):
    VERSIONS = range(0, 2)
    FLEXIBLE_FROM = 1

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    entries: list[EntryData] | None = []
