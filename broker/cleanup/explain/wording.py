"""Sizes, spans and moments as people say them."""

from datetime import UTC, datetime

from storage.cleanup.explain.forecast import END_OF_TIME_MS

_SPANS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000))
_SIZES = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def size_text(size: int) -> str:
    for name, unit in _SIZES:
        if size >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size} bytes"


def span_text(ms: int) -> str:
    for name, unit in _SPANS:
        if ms >= 2 * unit or ms == unit:
            count = round(ms / unit)
            return f"{count} {name}{'' if count == 1 else 's'}"
    return f"{ms} ms"


def moment_text(ms: int, now_ms: int) -> str:
    """In UTC, since the reader may be anywhere. The year is left out if it is this one."""
    if ms > END_OF_TIME_MS:
        return "the year 9999"
    moment = datetime.fromtimestamp(max(ms, 0) // 1000, UTC)
    this_year = moment.year == datetime.fromtimestamp(now_ms // 1000, UTC).year
    year = "" if this_year else f" {moment.year}"
    return f"{moment:%H:%M:%S} UTC on {moment.day} {moment:%B}{year}"
