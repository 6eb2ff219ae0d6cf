"""The kinds of value that a setting can hold, and how each is read from text."""

import math
import re
from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any

INT_MAX = 2**31 - 1
LONG_MAX = 2**63 - 1
KIB, MIB, GIB = 2**10, 2**20, 2**30
MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
MIN_SEGMENT_BYTES = MIB
MAX_PARTITIONS = 10_000  # the most that a topic can be created with

_DURATION = (  # of ISO 8601, in days at most
    r"(?i)P(?=.)(?:(\d{1,9})D)?(?:T(?=.)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,12}(?:\.\d{0,9})?)S)?)?"
)
_JAVA_BLANKS = "".join(map(chr, range(33)))
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}


class WireType(IntEnum):
    """As DescribeConfigs numbers them."""

    UNKNOWN = 0
    BOOLEAN = 1
    STRING = 2
    INT = 3
    SHORT = 4
    LONG = 5
    DOUBLE = 6
    LIST = 7
    PASSWORD = 9


class Kind(ABC):
    wire_type = WireType.STRING
    expected: str  # completes "must be ..."

    def parse(self, text: str) -> Any:
        """As strict as Kafka. Raises ValueError."""
        value = self._read(text.strip(_JAVA_BLANKS))
        if value is None:
            raise ValueError(f"must be {self.expected}")
        return value

    def tidy(self, typed: str) -> str:
        """What a person meant by `typed`, in the spelling that `parse` takes."""
        return _without_comment(typed, r"(?:^|\s)#")

    def show(self, value: Any) -> str:
        return str(value)

    @abstractmethod
    def _read(self, text: str) -> Any:
        """The value, or None if `text` is not one."""


class Text(Kind):
    def __init__(self, expected: str = "text") -> None:
        self.expected = expected

    def _read(self, text: str) -> str | None:
        # No path can hold the first, and no reply the others.
        return None if re.search(r"[\0\ud800-\udfff]", text) else text


class Verbatim(Text):
    """Text in which a quote or a `#` may be meant."""

    def tidy(self, typed: str) -> str:
        return typed.strip()


class Secret(Verbatim):
    wire_type = WireType.PASSWORD


class Word(Kind):
    """A value with no room for a `#`, so that one always starts a comment."""

    def tidy(self, typed: str) -> str:
        return _without_comment(typed, "#")


class Int(Word):
    wire_type = WireType.INT
    _LARGEST = INT_MAX

    def __init__(self, low: int | None = None, high: int | None = None, *, but: int | None = None):
        self._low = -self._LARGEST - 1 if low is None else low
        self._high = self._LARGEST if high is None else high
        self._but = but
        self.expected = "a whole number"
        if high is not None or self._LARGEST < LONG_MAX:
            self.expected += f" from {low} to" if low is not None else " up to"
            self.expected += f" {self._high}"
        elif low is not None:
            self.expected += f" from {low} up"
        if but is not None:
            self.expected += f", not {but}"

    def _read(self, text: str) -> int | None:
        if not re.fullmatch(r"[+-]?\d{1,64}", text):
            return None
        value = int(text)
        return value if self._low <= value <= self._high and value != self._but else None


class Short(Int):
    wire_type = WireType.SHORT
    _LARGEST = 2**15 - 1


class Long(Int):
    wire_type = WireType.LONG
    _LARGEST = LONG_MAX


class Double(Word):
    wire_type = WireType.DOUBLE

    def __init__(self, low: float, high: float = math.inf, *, above: bool = False) -> None:
        self._low, self._high, self._above = low, high, above
        self.expected = f"a number {'above' if above else 'from'} {low}"
        if high < math.inf:
            self.expected += f" up to {high}"

    def show(self, value: float) -> str:
        """As Java prints it."""
        if value == 0 or 1e-3 <= abs(value) < 1e7:
            return repr(float(value))
        from decimal import Decimal

        digits, _, exponent = f"{Decimal(repr(value)).normalize():E}".partition("E")
        return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"

    def _read(self, text: str) -> float | None:
        match = re.fullmatch(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)[dDfF]?", text)
        if not match or not math.isfinite(value := float(match[1])):
            return None
        too_low = value <= self._low if self._above else value < self._low
        return None if too_low or value > self._high else value


class Boolean(Word):
    wire_type = WireType.BOOLEAN
    expected = "true or false"

    def show(self, value: bool) -> str:
        return str(value).lower()

    def _read(self, text: str) -> bool | None:
        return {"true": True, "false": False}.get(text.lower())


class Choice(Word):
    def __init__(self, *choices: str) -> None:
        self._choices = choices
        self.expected = "one of " + ", ".join(choices)

    def tidy(self, typed: str) -> str:
        word = super().tidy(typed)
        return next((choice for choice in self._choices if choice.lower() == word.lower()), word)

    def _read(self, text: str) -> str | None:
        return text if text in self._choices else None


class Pattern(Kind):
    def __init__(self, pattern: str, expected: str) -> None:
        self._pattern = pattern
        self.expected = expected

    def _read(self, text: str) -> str | None:
        return text if re.fullmatch(self._pattern, text) else None


class OffsetReset(Kind):
    expected = "earliest, latest, or by_duration: and a duration such as PT1H30M"

    def _read(self, text: str) -> str | None:
        name, _, duration = text.partition(":")
        is_duration = name == "by_duration" and re.fullmatch(_DURATION, duration)
        return text if is_duration or text in ("earliest", "latest") else None


def duration_ms(text: str) -> int:
    """For the duration in an `OffsetReset`."""
    (parts,) = re.findall(_DURATION, text)
    units = DAY_MS, HOUR_MS, MINUTE_MS, 1000
    return int(sum(float(part or 0) * unit for part, unit in zip(parts, units, strict=True)))


class ListOf(Kind):
    """Read as a tuple. A repeated item counts once."""

    wire_type = WireType.LIST

    def __init__(self, item: Kind) -> None:
        self._item = item
        self.expected = f"a list with commas, each {item.expected}"

    def tidy(self, typed: str) -> str:
        whole = (
            Word.tidy(self._item, typed) if isinstance(self._item, Word) else super().tidy(typed)
        )
        return ",".join(filter(None, map(self._item.tidy, whole.split(","))))

    def show(self, value: tuple[Any, ...]) -> str:
        return ",".join(map(self._item.show, value))

    def _read(self, text: str) -> tuple[Any, ...] | None:
        parts = split_list(text)
        items = [self._item._read(part) if part else None for part in parts]
        return None if None in items else tuple(dict.fromkeys(items))


def split_list(text: str) -> list[str]:
    return [part.strip(_JAVA_BLANKS) for part in text.split(",")] if text.strip() else []


def _without_comment(typed: str, start: str) -> str:
    """Also without quotes, whether the comment is inside them or after them."""
    return _unquoted(re.split(start, _unquoted(typed.strip()), maxsplit=1)[0].strip())


def _unquoted(text: str) -> str:
    closing = _QUOTES.get(text[:1])
    if closing and len(text) > 1 and text.find(closing, 1) == len(text) - 1:
        return text[1:-1].strip()
    return text
