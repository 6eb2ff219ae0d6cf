"""The kit's plain values."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

Config = Mapping[str, str | int | float | bool | os.PathLike[str]]
Duration = timedelta | float  # a number is seconds


class BrokerError(Exception):
    """The broker could not start, is not running, or refused. The message is the broker's own."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        """For a refusal, Kafka's name for it, such as "TOPIC_ALREADY_EXISTS"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """A record as a consumer sees it."""

    partition: int
    offset: int
    timestamp: int
    """In milliseconds since 1970."""
    key: bytes | None
    value: bytes | None
    """None in a tombstone."""
    headers: list[tuple[str, bytes | None]]


def seconds(duration: Duration) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else float(duration)


def milliseconds(duration: Duration) -> int:
    return round(seconds(duration) * 1000)


def setting_texts(config: Config | None) -> dict[str, str]:
    """As a settings file would have them."""
    texts = {}
    for key, value in (config or {}).items():
        if not isinstance(value, str | int | float | os.PathLike):
            raise TypeError(f"{key} must be text, a number, a boolean or a path, not {value!r}")
        texts[key] = str(value).lower() if isinstance(value, bool) else str(value)
    return texts
