"""The errors of Confluent's REST API. The first three digits of a code are its HTTP status."""

from enum import IntEnum


class Code(IntEnum):
    BAD_REQUEST = 400
    INCOMPATIBLE = 409
    UNAUTHORIZED = 40101
    FORBIDDEN = 40301
    NO_SUBJECT = 40401
    NO_VERSION = 40402
    NO_SCHEMA = 40403
    SUBJECT_SOFT_DELETED = 40404
    SUBJECT_NOT_SOFT_DELETED = 40405
    VERSION_SOFT_DELETED = 40406
    VERSION_NOT_SOFT_DELETED = 40407
    NO_SUBJECT_CONFIG = 40408
    NO_SUBJECT_MODE = 40409
    INVALID_SCHEMA = 42201
    INVALID_VERSION = 42202
    INVALID_CONFIG = 42203
    INVALID_MODE = 42204
    NOT_PERMITTED = 42205
    REFERENCED = 42206
    INVALID_SUBJECT = 42208
    TOO_LARGE = 42209
    STORE_FAILED = 50001


class RegistryError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.status = int(f"{code:d}"[:3])
