"""The transaction coordinator's errors, as codes that a client's version knows."""

from protocol.errors import ErrorCode, KafkaError


def error_code(error: KafkaError, *, knows_fenced: bool) -> ErrorCode:
    if error.code == ErrorCode.PRODUCER_FENCED and not knows_fenced:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return error.code
