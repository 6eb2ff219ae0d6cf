"""The transaction coordinator's errors, as codes that a client's version knows."""

from protocol.errors import ErrorCode, KafkaError

_TRY_AGAIN = (
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
)


def error_code(error: KafkaError, *, knows_fenced: bool) -> ErrorCode:
    if error.code == ErrorCode.PRODUCER_FENCED and not knows_fenced:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return error.code


def for_produce(error: KafkaError) -> KafkaError:
    if error.code == ErrorCode.PRODUCER_FENCED:
        return KafkaError(ErrorCode.INVALID_PRODUCER_EPOCH)
    if error.code in _TRY_AGAIN:  # the one such error that every producer retries
        message = f"The transaction could not be checked: {error.code.name}."
        return KafkaError(ErrorCode.NOT_ENOUGH_REPLICAS, message)
    return error
