"""Regular expressions from clients. RE2 is Kafka's dialect, and matches in linear time."""

from collections.abc import Callable

import re2

from protocol.errors import ErrorCode, KafkaError


def compile_pattern(pattern: str) -> Callable[[str], bool]:
    """A test of whether a whole name matches."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        message = f"{pattern!r} is not a valid regular expression: {cause}."
        raise KafkaError(ErrorCode.INVALID_REGULAR_EXPRESSION, message) from None
    return lambda name: compiled.fullmatch(name) is not None
