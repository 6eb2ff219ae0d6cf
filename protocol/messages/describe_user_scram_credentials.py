"""DescribeUserScramCredentials lists users and their SCRAM mechanisms."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int8, Int16, Int32, Request, Response


class UserName(Struct):
    name: str = ""


class DescribeUserScramCredentialsRequest(Request):
    API_KEY = ApiKey.DESCRIBE_USER_SCRAM_CREDENTIALS
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    users: list[UserName] | None = []


class CredentialInfo(Struct):
    mechanism: Int8 = 0
    iterations: Int32 = 0


class DescribeUserScramCredentialsResult(Struct):
    user: str = ""
    error_code: Int16 = 0
    error_message: str | None = ""
    credential_infos: list[CredentialInfo] = []


class DescribeUserScramCredentialsResponse(Response):
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = ""
    results: list[DescribeUserScramCredentialsResult] = []
