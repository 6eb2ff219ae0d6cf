"""Durations, sizes and times as people type them: `7d`, `2GiB`, `2026-03-01T12:00Z`."""

import re
import time
from datetime import datetime
from fractions import Fraction

import click

_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_BYTES = {"b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("ib", 1024), ("", 1024), ("b", 1000))
}
_AMOUNT = r"([0-9]{1,19}(?:\.[0-9]{1,9})?) ?([a-z]+) ?"
_TIME_KEY = re.compile(r".*\.(ms|seconds|minutes|hours)")
_SIZE_KEY = re.compile(
    r".*(\.bytes|\.buffer\.size|\.bytes\.per\.second|_byte_rate|\.throttled\.rate)"
)


def _total(text: str, units: dict[str, int]) -> Fraction | None:
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return None
    amounts = re.findall(_AMOUNT, text)
    if any(unit not in units for _, unit in amounts):
        return None
    return sum((Fraction(number) * units[unit] for number, unit in amounts), Fraction())


def duration_ms(text: str) -> int | None:
    """None unless it is like `90s` or `1h30m`. `1M` could be meant as a month, so it is not."""
    total = None if re.search("M(?![Ss])", text) else _total(text, _MS)
    return None if total is None else int(total)


def size_bytes(text: str) -> int | None:
    """None unless it is like `500MB` or `2GiB`, or a count of bytes."""
    text = text.strip().removesuffix("/s")  # as a rate is often written
    total = _total(f"{text}b" if text.isdecimal() else text, _BYTES)
    return None if total is None else int(total)


def setting_value(key: str, text: str) -> str:
    """In the unit that the key's name gives. A value without a unit is left for the broker."""
    if not re.fullmatch(r"\s*[0-9][0-9. ]*[A-Za-z].*", text) or re.search("[0-9][Ee][0-9]", text):
        return text
    if _SIZE_KEY.fullmatch(key):
        if (size := size_bytes(text)) is None:
            raise click.UsageError(f"{key} takes a size such as 500MB or 2GiB, not {text!r}.")
        return str(size)
    if found := _TIME_KEY.fullmatch(key):
        if (ms := duration_ms(text)) is None:
            raise click.UsageError(f"{key} takes a duration such as 90s, 30m or 7d, not {text!r}.")
        count, rest = divmod(ms, _MS.get(found[1]) or _MS[found[1][0]])
        if rest:
            raise click.UsageError(f"{key} takes whole {found[1]}, which {text!r} is not.")
        return str(count)
    return text


def time_ms(text: str) -> int | None:
    """An ISO 8601 time, which is local without a zone, a duration before now, or a timestamp."""
    if (ago := duration_ms(text.removeprefix("-"))) is not None:
        return max(time.time_ns() // 1_000_000 - ago, 0)
    if re.fullmatch(r"[0-9]{9,}", text := text.strip()):  # ISO 8601 would take some for a date
        return int(text) if len(text) == len("1772366400000") else None
    try:
        return max(round(datetime.fromisoformat(text).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        return None
